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
from collections.abc import Callable, Sequence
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
RECAFFE = [sys.executable, "-m", "recaffe.predictor.cli"]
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


class Node:
    """A machine with a network, processes and a folder for Ray of its own. It shares all other files."""

    def __init__(self, address: str) -> None:
        self.address, self._holder = address, subprocess.Popen([*OWN_MACHINE, "sleep", "infinity"])
        children = Path(f"/proc/{self._holder.pid}/task/{self._holder.pid}/children")
        wait_for("a node's namespaces", lambda: children.read_text() and self._is_asleep(int(children.read_text())))
        self.first = int(children.read_text())
        self.there = ["nsenter", f"--target={self.first}", "--net", "--pid", "--mount", f"--wdns={Path.cwd()}"]

    @staticmethod
    def _is_asleep(process: int) -> bool:
        return Path(f"/proc/{process}/comm").read_text() == "sleep\n"

    def run(self, *command: str | Path) -> bytes:
        with tempfile.TemporaryFile() as said:  # Ray's daemons would keep a pipe open
            subprocess.run([*self.there, *command], env=os.environ | {"NODE": self.address}, stdout=said, check=True)
            said.seek(0)
            return said.read()

    def start_ray(self, *role: str) -> None:
        # The cable vanishes with the other node, and must not take this one's address along.
        for device, bits in ("lo", 32), ("cable", 30):
            self.run("ip", "address", "add", f"{self.address}/{bits}", "dev", device)
            self.run("ip", "link", "set", device, "up")
        if len(self.run("ip", "route").splitlines()) != 1:
            sys.exit("a node has a route besides the cable")
        self.run("mount", "-t", "tmpfs", "own", Path("ray").absolute())
        self.run(*RAY_START, f"--node-ip-address={self.address}", *role)

    def kill(self, title: bytes) -> None:
        """The one process here whose command begins so."""
        network, found = Path(f"/proc/{self.first}/ns/net").readlink(), []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "ns/net").readlink() == network and (process / "cmdline").read_bytes().startswith(title):
                    found.append(int(process.name))
        (only,) = found
        os.kill(only, signal.SIGKILL)

    def crash(self) -> None:
        self._holder.kill()


def start_cluster() -> tuple[Node, Node]:
    Path("ray").mkdir(exist_ok=True)
    head, second = Node(HEAD), Node(SECOND)
    subprocess.run(
        f"ip link add cable netns {head.first} type veth peer cable netns {second.first}".split(), check=True
    )
    head.start_ray("--head", f"--port={PORT}", "--include-dashboard=false")
    second.start_ray(f"--address={HEAD}:{PORT}")
    return head, second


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


def start_job(output: str, head: Node | None) -> subprocess.Popen:
    for mark in Path().glob("busy-*"):
        mark.unlink()
    job = [*RECAFFE, "--extension", "dawdle.py", "batch", "net.pb", "--device", "reference", "-i", "data", "-o", output]
    with Path("said.txt").open("w") as said:
        return subprocess.Popen(
            [*head.there, *job, "--ray", f"{HEAD}:{PORT}"] if head else job, stdout=said, stderr=said
        )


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
    if start_job("local", None).wait() != 3 or len(pq.read_table("local")) != 30 * 99 + 2 * 4200:
        sys.exit(Path("said.txt").read_text())
    head, second = start_cluster()

    await_second_node(job := start_job("worker", head))
    second.kill(b"ray::MapWorker")
    conclude("a worker is killed", job, "worker")

    await_second_node(job := start_job("command", head))
    wait_for("a part", lambda: any(Path("command").glob("part-*")), job)
    head.kill("\0".join(RECAFFE).encode())
    job.wait()
    conclude("the command is killed, and run again", start_job("command", head), "command", ["resuming"])

    second.run("mount", "-t", "tmpfs", "empty", folder / "data")
    conclude_refused("a node does not see the data", start_job("unshared", head), f"the Ray node {SECOND} does not see")
    second.run("umount", folder / "data")

    Path("crash").touch()
    conclude_refused("a chunk kills every worker", start_job("unshared", head), "Ray has given up")
    Path("crash").unlink()

    await_second_node(job := start_job("node", head))
    second.crash()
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
