"""What was found out about a device and its driver, kept in the cache: self-tests, speeds, and why it failed."""

import contextlib
import functools
import hashlib
import json
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NoReturn

from ...proto.base.cache import cache_root, make_private, read_entry, write_entry
from ...proto.base.errors import DeviceError
from ..backend import UnavailableError
from ..ir.graph import NodeError
from ..process.locks import Lock
from .errors import DeviceLostError, SelfTestError

if TYPE_CHECKING:
    from .driver import Adapter

_MOST_ATTEMPTS = 2
"""A process that ends during a test may have been killed, so the device gets a second chance."""
_PATIENCE_SECONDS = 60
"""For another process's test, which may hang."""
_ENTRY = ".txt"

Findings = dict[str, Any]
"""A `result`, or the number of `attempts` that never ended and their `risk`."""


class Record:
    """Each entry is a file with a checksum. Whatever the cache cannot keep lasts as long as the process."""

    def __init__(self, device_name: str, root: Path | None, key: str) -> None:
        self._device_name, self._folder = device_name, f"devices/{key}"
        self._path = root and root / self._folder
        self._entries: dict[str, Findings] = {}
        self._testing = Lock()
        self._has_turn: bool | None = None

    def require_sound(self) -> None:
        if reason := self._entry("failure").get("result"):
            raise self._failure(reason)

    def fail(self, reason: str) -> NoReturn:
        self._keep("failure", {"result": reason})
        raise self._failure(reason)

    def once(self, name: str, find: Callable[[], Any], risk: str | None = None) -> Any:
        """What `find` gave when it first succeeded. `risk` names what it does on the device, if anything."""
        if "result" not in self._entry(name):
            with self._turn() as has_turn:
                if "result" not in self._entry(name):  # else it was found during the wait
                    self._attempt(name, find, risk, has_turn)
        return self._entries[name]["result"]

    def review(self) -> None:
        """Fail now for what has had its attempts, rather than when a model next needs it."""
        with self._turn(), contextlib.suppress(OSError):
            for file in self._path.glob(f"*{_ENTRY}") if self._path else ():
                self._require_attempts_left(self._entry(file.stem))

    def forget(self) -> None:
        self._entries = {}
        if self._path:
            shutil.rmtree(self._path, ignore_errors=True)

    def _failure(self, reason: str) -> SelfTestError:
        return SelfTestError(f"{self._device_name} failed its self-test", reason)

    def _attempt(self, name: str, find: Callable[[], Any], risk: str | None, has_turn: bool) -> None:
        self.require_sound()
        self._require_attempts_left(entry := self._entry(name))
        unfinished = {"attempts": entry.get("attempts", 0) + 1, "risk": risk}
        try:
            if risk and has_turn:  # else another process would take this attempt for one that never ended
                self._write(name, unfinished)
            entry = {"result": find()}
        except UnavailableError:
            raise
        except DeviceLostError:
            self._require_attempts_left(entry := unfinished)
            raise UnavailableError(f"{self._device_name} was lost during its self-test") from None
        except (MemoryError, DeviceError, NodeError):  # the last two from the user's limits on sizes
            raise UnavailableError(f"there is too little memory to test {self._device_name}") from None
        finally:  # a lack of memory, or Ctrl-C, leaves the entry as it was
            self._keep(name, entry)

    def _require_attempts_left(self, entry: Findings) -> None:
        if entry.get("attempts", 0) >= _MOST_ATTEMPTS:
            self.fail(f"{entry['risk']} ended the process or lost the device, {_MOST_ATTEMPTS} times")

    @contextlib.contextmanager
    def _turn(self) -> Iterator[bool]:
        """Whether other processes are kept waiting. They then share one measurement, and do not disturb it."""
        with self._testing, contextlib.ExitStack() as stack:
            if self._has_turn is None:  # else this is a self-test within a measurement
                stack.callback(setattr, self, "_has_turn", None)
                self._has_turn = False
                with contextlib.suppress(OSError):
                    if self._path:
                        make_private(self._path)
                        self._has_turn = _lock(stack.enter_context((self._path / "lock").open("wb")))
            yield self._has_turn

    def _entry(self, name: str) -> Findings:
        """A result never changes. Anything else may have, in another process."""
        known = self._entries.get(name, {})
        if "result" not in known:
            checksum, _, text = (read_entry(f"{self._folder}/{name}{_ENTRY}") or b"").partition(b"\n")
            stored = json.loads(text) if checksum == self._checksum(name, text) else {}
            if "result" in stored:
                self._entries[name] = stored
            if "result" in stored or stored.get("attempts", 0) > known.get("attempts", 0):
                return stored
        return known

    def _keep(self, name: str, entry: Findings) -> None:
        self._entries[name] = entry
        self._write(name, entry)

    def _write(self, name: str, entry: Findings) -> None:
        text = json.dumps(entry).encode()
        content = self._checksum(name, text) + b"\n" + text
        write_entry(f"{self._folder}/{name}{_ENTRY}", content, must_survive_crash=True)

    def _checksum(self, name: str, text: bytes) -> bytes:
        return digest(self._folder, name, text).encode()


def _lock(file: IO[bytes]) -> bool:
    """Held until the file is closed or the process ends, in whatever way."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError, PermissionError):
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(0.02)
    return False


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def record_of(adapter: "Adapter") -> Record:
    lasting = replace(adapter, index=0, memory_bytes=0)  # these may change from one start to the next
    place = cache_root(), digest(lasting, adapter.fingerprint, _build_key())
    return _records.setdefault(place, Record(adapter.name, *place))


_records: dict[tuple[Path | None, str], Record] = {}


@functools.cache
def _build_key() -> str:
    """Changes with the shaders and with the code that drives and judges them."""
    here = Path(__file__).parent
    paths = sorted([*here.rglob("*.spv"), *here.rglob("*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
