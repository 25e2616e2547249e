import asyncio
import threading

import numpy as np
import pytest
from nets import net, operator

from recaffe.predictor import load

scheduler = pytest.importorskip("recaffe.predictor.serving.scheduler")


def test_lone_requests_skip_the_queue_until_company_shows(monkeypatch):
    for name, seconds in ("BRIEF_SECONDS", 0), ("SHORT_SECONDS", 1000), ("STALL_SECONDS", 1000):
        monkeypatch.setattr(scheduler, name, seconds)
    predictor, on_the_loop = load(net(operator("Relu", "x", "y")), device="reference"), []

    def note(count):
        on_the_loop.append(threading.current_thread() is threading.main_thread())

    async def requests():
        own, feeds = scheduler.Scheduler(predictor, scheduler.Limits(max_batch=1), note), {"x": np.ones((1, 2), "f4")}
        for _ in range(100):
            await own.run(predictor, feeds)
        assert any(on_the_loop)
        await asyncio.gather(*(own.run(predictor, feeds) for _ in range(40)))
        assert not any(on_the_loop[-30:])

    asyncio.run(requests())
