"""Run one batch of damaged models under a memory cap, and print the count of each outcome as JSON.

    cd tests && python -m reliability.damaged_batch SEED COUNT CPU_SHARE FOLDER

FOLDER gets a pickle of the first case of each fault, and of the running one, in case the process dies.
"""

import collections
import faulthandler
import json
import os
import pickle
import resource
import signal
import sys
import traceback
import warnings
from pathlib import Path
from random import Random

import numpy as np
from reliability.damaged_mutations import damaged
from reliability.damaged_seeds import caffe2_nets, guessed_operator, onnx_cases
from reliability.differential import assert_close

from recaffe.predictor import DeviceError, RecaffeError, load, on_compile
from recaffe.predictor.executing.executor import Executor
from recaffe.predictor.planning.course import Course, RoundBegins

MEMORY_CAP = 3 * 2**30
LIMITS = {"RECAFFE_MAX_TENSOR_BYTES": 2**22, "RECAFFE_MAX_ARENA_BYTES": 2**26, "RECAFFE_MAX_OPERATORS": 5000}
"""So far below the cap that reaching it shows an allocation which no limit guards."""
CPU_SECONDS = 4
LARGEST_TAME = 1e9


class Overdue(BaseException):
    pass


def _raise_overdue(*_):
    raise Overdue


def outcome(case, **options):
    """How the case ends, and any answer that every device must agree on. A fault is raised."""
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        with on_compile(lambda _: signal.setitimer(signal.ITIMER_PROF, 10 * CPU_SECONDS)):
            predictor = load(*case.files, **options)
            feeds = {name: x for name, x in case.feeds.items() if name in predictor.input_names}
            answer = predictor(feeds)
    except RecaffeError as error:
        if isinstance(error, DeviceError) and "limit" not in str(error):
            raise (error.__context__ or error) from None
        return "over a limit" if "RECAFFE_MAX" in str(error) else "refused", None
    except Overdue as error:  # a loop may run for as long as its model says
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        executors = [x for frame in frames if isinstance(x := frame.f_locals.get("self"), Executor)]
        if not any(isinstance(item, RoundBegins) for x in executors for item in Course(x.graph).items):
            raise
        return "endless loop", None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "result", dict(_tensors(answer)) if _is_tame(predictor.graph(feeds), list(feeds.values())) else None


def _tensors(whole, prefix=""):
    """The members of sequences and maps each under a name of its own."""
    for key, x in enumerate(whole) if isinstance(whole, list) else whole.items():
        if isinstance(x, list | dict):
            yield f"{prefix}{key} length", np.array(len(x))
            yield from _tensors(x, f"{prefix}{key} ")
        else:
            yield f"{prefix}{key}", np.asarray(x)


def _floats(x):
    if isinstance(x, tuple | list):
        with np.errstate(invalid="ignore"):  # a signalling NaN
            return np.concatenate([[], *map(_floats, x)])
    is_float = isinstance(x, float) or (isinstance(x, np.ndarray) and x.dtype.kind == "f")
    return np.ravel(x) if is_float else []


def _is_tame(graph, feeds=()):
    """Whether one answer is right. Random ops, sums that may overflow, and padding times infinity allow several."""
    weights = _floats([*feeds[1:], *(x.data for node in graph.nodes for x in node.operands)])
    others = _floats([*feeds[:1], *(attr for node in graph.nodes for attr in node.attrs.values())])
    return (
        (np.abs(weights) <= LARGEST_TAME).all()
        and (np.abs(others[np.isfinite(others)]) <= LARGEST_TAME).all()
        and all(
            node.definition.is_deterministic and all(map(_is_tame, node.subgraphs.values())) for node in graph.nodes
        )
    )


def _fault(error):
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "/recaffe/" in frame.filename]
    places = [f"{frame.filename.rpartition('/recaffe/')[2]}:{frame.lineno}" for frame in frames[:-3:-1]]
    return f"{type(error).__name__} at {' < '.join(places)}" if places else str(error)


def _onnx_seeds(folder):
    """Collecting them takes seconds, so the batches of a run share them."""
    path = folder / "seeds.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(list(onnx_cases())))
    return pickle.loads(path.read_bytes())


def prepare_process():
    os.environ.update({name: str(value) for name, value in LIMITS.items()})
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    signal.signal(signal.SIGPROF, _raise_overdue)
    faulthandler.enable()
    warnings.filterwarnings("error", module=r"recaffe\..*")


def main(seed, count, cpu_share, folder):
    random, nets, standard = Random(seed), list(caffe2_nets()), _onnx_seeds(folder)
    prepare_process()
    counts, faults, guessed = collections.Counter(), {}, []
    running = os.open(folder / f"running-{seed}.pickle", os.O_CREAT | os.O_WRONLY, 0o644)
    for index in range(count):
        seeds = random.choice([nets, standard, standard, guessed, None])
        case = damaged(random, random.choice(seeds)) if seeds else guessed_operator(random)
        os.pwrite(running, pickle.dumps(case), 0)
        if index % 100 == 0:
            faulthandler.dump_traceback_later(300, exit=True)  # for a hang in native code
        on_cpu = random.random() < cpu_share
        try:
            verdict, expected = outcome(case, device="reference", optimization=index % 3)
            if verdict == "result" and not seeds:
                guessed.append(case)
            counts[verdict] += 1
            if on_cpu and verdict != "endless loop":
                second_verdict, answer = outcome(case, device="cpu", threads=1 + index % 2)
                counts[f"{second_verdict} on the CPU"] += 1
                assert second_verdict == verdict or "over a limit" in (verdict, second_verdict), (
                    f"{verdict} in numpy alone"
                )
                if expected and answer:
                    assert_close(answer, expected.values(), "on the CPU")
                    counts["compared"] += 1
        except (Exception, Overdue) as error:
            counts["fault"] += 1
            if _fault(error) not in faults:
                (path := folder / f"fault-{seed}-{index}.pickle").write_bytes(pickle.dumps(case))
                faults[_fault(error)] = f"{str(error)[:150]} ({path})"
    print(json.dumps({"counts": counts, "faults": faults}))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), Path(sys.argv[4]))
