"""The lines of docs/serving.md, as they are written."""

import os
import re
import socket
from pathlib import Path

import pytest
from serving.servers import Client, first_output, serving

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/serving.md").read_text("utf-8")
MODEL, FILE = re.search(r"curl localhost:8000/v2/models/(\w+)/infer -d @(\S+)", MANUAL).groups()


def digit_seen(client):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}  # as curl says
    return first_output(client.infer(MODEL, (ROOT / FILE).read_bytes(), headers)[1]).argmax()


@pytest.mark.usefixtures("models")
def test_the_first_screen():
    line = re.search(r"^recaffe serve (.*) --port 8000$", MANUAL, re.MULTILINE)[1]
    with serving(ROOT, f"{line} --device reference") as client:
        (output,) = client.get(f"/v2/models/{MODEL}")[1]["outputs"]
        assert output == {"name": "probabilities", "datatype": "FP32", "shape": [-1, -1]}
        assert digit_seen(client) == 7


@pytest.mark.libraries
@pytest.mark.skipif(os.cpu_count() < 2, reason="each of two replicas takes a CPU")
def test_ray_serve(monkeypatch):
    """Ray is started only by recaffe's own local path, which keeps it on loopback."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    from ray import serve

    from recaffe.predictor.tools.batch.on_ray import connected

    lines = re.search(r"```python\n(from ray import serve.*?)```", MANUAL, re.DOTALL)[1]
    with socket.create_server(("127.0.0.1", 0)) as free:
        client = Client(free.getsockname()[1])
    with connected("local"):
        serve.start(http_options={"host": "127.0.0.1", "port": client.port})
        try:
            exec(lines.replace("/models", (ROOT / "examples").as_posix()), {"__name__": "__main__"})
            assert client.get("/v2/health/ready") == (200, {"ready": True})
            assert [digit_seen(client) for _ in range(20)] == [7] * 20
            assert client.infer(MODEL, {"inputs": []})[0] == 400
            assert client.infer(MODEL, {"inputs": []}, {"Host": "rebound.example"})[0] == 403
        finally:
            serve.shutdown()
