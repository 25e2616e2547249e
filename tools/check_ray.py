"""Score on a Ray cluster of two nodes, while a worker, the command and a whole node are killed part way.

    python tools/check_ray.py

It needs Linux, `unshare`, `nsenter` and `ip`, and takes some minutes. Each node has a network namespace, and the two
are joined by a cable alone. So Ray, which asks the clouds' metadata services where it is, has no route out.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from recaffe.proto.caffe2_pb2 import NetDef, OperatorDef

HEAD, SECOND, PORT = "192.0.2.1", "192.0.2.2", 6379
# When the first process of a PID namespace ends, the kernel ends all others in it.
OWN_MACHINE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
RAY_START = [sys.executable, "-m", "ray.scripts.scripts", "start", "--num-cpus=1", "--object-store-memory=100000000"]
PATIENCE = 600
EXTENSION = """
import os, pathlib, time
from recaffe.predictor import extend

@extend.register_operator("Dawdle")
def dawdle(x):
    if "NODE" in os.environ and x[0] % 1000 == 50:
        pathlib.Path(__file__).with_name(f"busy-{os.environ['NODE']}").touch()
        time.sleep(1)
    if "NODE" in os.environ and x[0] == 28003 and pathlib.Path(__file__).with_name("crash").exists():
        os._exit(1)
    return -x
"""


def wait_for(what: str, condition: Callable[[], object], job: subprocess.Popen | None = None) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline or (job and job.poll() is not None):
            sys.exit(f"waited in vain for {what}")
        time.sleep(0.05)


def processes_of(node: int) -> Iterator[tuple[int, bytes]]:
    network = Path(f"/proc/{node}/ns/net").readlink()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "ns/net").readlink() == network:
                yield int(process.name), (process / "cmdline").read_bytes()


def start_cluster(folder: Path) -> tuple[int, list[str]]:
    """The first process of the second node, and the words that run a command there."""
    holder = subprocess.Popen([*OWN_MACHINE, "sleep", "infinity"])
    children = Path(f"/proc/{holder.pid}/task/{holder.pid}/children")
    wait_for("the second node's namespaces", children.read_text, holder)
    node = int(children.read_text())
    there = ["nsenter", f"--target={node}", "--net", "--pid", "--mount", f"--wd={folder}"]
    subprocess.run(["ip", "link", "add", "cable", "type", "veth", "peer", "cable", "netns", str(node)], check=True)
    for place, address in ([], HEAD), (there, SECOND):
        for command in f"address add {address}/30 dev cable", "link set cable up", "link set lo up":
            subprocess.run([*place, "ip", *command.split()], check=True)
        if len(subprocess.check_output([*place, "ip", "route"]).splitlines()) != 1:
            sys.exit("a node has a route besides the cable")
    head = ["--head", f"--port={PORT}", "--include-dashboard=false", f"--temp-dir={folder}/ray"]
    for place, address, role in ([], HEAD, head), (there, SECOND, [f"--address={HEAD}:{PORT}"]):
        command = [*place, *RAY_START, f"--node-ip-address={address}", *role]
        subprocess.run(command, env=os.environ | {"NODE": address}, stdout=subprocess.DEVNULL, check=True)
    return node, there


def write_job(folder: Path) -> None:
    """Many small files, and a row group and a CSV file that are each cut into chunks."""
    (folder / "dawdle.py").write_text(EXTENSION)
    (folder / "net.pb").write_bytes(NetDef(op=[OperatorDef(type="Dawdle", input="x", output="y")]).SerializeToString())
    (folder / "data").mkdir()
    for index in range(30):
        x = np.arange(100, dtype=np.float32) + 1000 * index
        pq.write_table(pa.table({"x": pa.array(x, mask=x % 100 == 77)}), folder / f"data/{index:02}.parquet")
    long = pa.table({"x": np.arange(4200, dtype=np.float32) + 0.5})
    pq.write_table(long, folder / "data/long.parquet")
    pyarrow.csv.write_csv(long, folder / "data/long.csv")


def start_job(output: str, on_ray: bool = True) -> subprocess.Popen:
    for mark in Path().glob("busy-*"):
        mark.unlink()
    recaffe = [sys.executable, "-m", "recaffe.predictor.cli", "--extension", "dawdle.py"]
    job = ["batch", "net.pb", "--device", "reference", "-i", "data", "-o", output]
    with Path("said.txt").open("w") as said:
        return subprocess.Popen([*recaffe, *job, *["--ray", f"{HEAD}:{PORT}"] * on_ray], stdout=said, stderr=said)


def await_second_node(job: subprocess.Popen) -> None:
    wait_for("the second node to be in the middle of a chunk", Path(f"busy-{SECOND}").exists, job)


def contents(output: str) -> dict[str, bytes | bool]:
    return {path.name: path.is_file() and path.read_bytes() for path in Path(output).iterdir()}


def conclude(title: str, job: subprocess.Popen, output: str, words: Sequence[str] = ()) -> None:
    status, said = job.wait(PATIENCE), Path("said.txt").read_text()
    if status != 3 or contents(output) != contents("local") or "Traceback" in said or not all(x in said for x in words):
        sys.exit(f"{title}: FAILED with status {status}\n{said}")
    print(f"{title}: the same files as without Ray", flush=True)


def conclude_refused(title: str, job: subprocess.Popen, cause: str) -> None:
    status, said = job.wait(PATIENCE), Path("said.txt").read_text()
    if status != 1 or cause not in said or "Traceback" in said:
        sys.exit(f"{title}: FAILED with status {status}\n{said}")
    print(f"{title}: stops with the cause", flush=True)


def check(folder: Path) -> None:
    write_job(folder)
    if start_job("local", on_ray=False).wait() != 3 or len(pq.read_table("local")) != 30 * 99 + 2 * 4200:
        sys.exit(Path("said.txt").read_text())
    node, there = start_cluster(folder)

    await_second_node(job := start_job("worker"))
    (worker,) = (number for number, title in processes_of(node) if title.startswith(b"ray::MapWorker"))
    os.kill(worker, signal.SIGKILL)
    conclude("a worker is killed", job, "worker")

    await_second_node(job := start_job("command"))
    wait_for("a part", lambda: any(Path("command").glob("part-*")), job)
    job.kill()
    job.wait()
    conclude("the command is killed, and run again", start_job("command"), "command", ["resuming"])

    subprocess.run([*there, "mount", "-t", "tmpfs", "empty", folder / "data"], check=True)
    conclude_refused("a node does not see the data", start_job("unshared"), f"the Ray node {SECOND} does not see")
    subprocess.run([*there, "umount", folder / "data"], check=True)

    Path("crash").touch()
    conclude_refused("a chunk kills every worker", start_job("unshared"), "Ray has given up")
    Path("crash").unlink()

    await_second_node(job := start_job("node"))
    os.kill(node, signal.SIGKILL)
    conclude("a node is killed", job, "node")


def main() -> int:
    if os.getpid() == 1 and sys.argv[1:] == ["--inside"]:
        check(Path.cwd())
        return 0
    if missing := [program for program in ("unshare", "nsenter", "ip") if not shutil.which(program)]:
        sys.exit(f"this check needs {', '.join(missing)}")
    with tempfile.TemporaryDirectory() as folder:
        command = [*OWN_MACHINE, "--map-root-user", sys.executable, Path(__file__).absolute(), "--inside"]
        environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": folder}
        return subprocess.run(command, cwd=folder, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
