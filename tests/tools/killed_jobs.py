"""Kill a batch job before each of its steps on the disk, look at what it leaves, and run it again.

    cd tests && python -m tools.killed_jobs FOLDER OUTPUT SIGNAL STRIDE

Each job is a fork of this process, which spares it the imports. Prints how many were killed.
"""

import contextlib
import io
import itertools
import os
import shutil
import signal
import sys
import traceback
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from nets import net, operator

from recaffe.predictor.cli import main as recaffe

CHANGES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.utime")


def run(arguments, kill_at=None, number=signal.SIGKILL):
    """The exit status, with 128 added to a signal's number."""
    steps = itertools.count()

    def count(event, details):
        is_change = event in CHANGES or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR))
        if is_change and next(steps) == kill_at:
            os.kill(os.getpid(), number)

    if not (child := os.fork()):
        sys.addaudithook(count)
        try:
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
                recaffe(arguments)
        except SystemExit as stop:
            if stop.code == 1:
                print(errors.getvalue(), file=sys.stderr, flush=True)
            os._exit(stop.code or 0)
        finally:
            traceback.print_exc()
            os._exit(99)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status if status >= 0 else 128 - status


def contents(folder):
    return {str(x.relative_to(folder)): x.is_file() and x.read_bytes() for x in folder.rglob("*")}


def check_readers(path, whole):
    """A reader fails or gets all rows. In the job's first moment, it finds not even a column."""
    for read in pq.read_table, pd.read_parquet:
        with contextlib.suppress(pa.ArrowInvalid, OSError):
            assert read(path).shape in (whole, (0, 0)), (path, list(path.iterdir()))


def main(folder, name, number, stride):
    sys.dont_write_bytecode = True
    os.environ["RECAFFE_CACHE_DIR"] = str(folder / "cache")
    (folder / "net.pb").write_bytes(net(operator("Negative", "x", "y")).SerializeToString())
    (folder / "data").mkdir()
    (folder / "data/a.csv").write_text("x\n1\nnone\n2\n")
    (folder / "data/b.jsonl").write_text('{"x": 3}\n')
    results = folder / "results"
    job = ["batch", f"{folder}/net.pb", "--device", "reference", "-i", f"{folder}/data", "-o", f"{results}/{name}"]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
        recaffe(job)
    expected = contents(results)
    for killed, step in enumerate(range(0, 1000, stride)):
        shutil.rmtree(results)
        shutil.rmtree(folder / "cache/jobs", ignore_errors=True)
        if (status := run(job, step, number)) == 3:
            return killed
        assert status == 128 + number, (step, status)
        left = contents(results)
        if "." in name:
            assert left.get(name, expected[name]) == expected[name], step
        check_readers(results / (f"{name}.unfinished" if "." in name and name not in left else name), (3, 3))
        if number == signal.SIGTERM and name not in left:
            assert not [path for path in left if "/." in path], (step, list(left))
        assert run(job, step // 2, number) in (3, 128 + number), step  # a job that resumes may be killed as well
        assert run(job) == 3, step
        assert contents(results) == expected, (step, list(left), list(contents(results)))
    raise AssertionError("the job never ends")


if __name__ == "__main__":
    print(main(Path(sys.argv[1]), sys.argv[2], signal.Signals[sys.argv[3]], int(sys.argv[4])))
