"""The tensors that lie outside the arena: inputs, outputs, and what one stage leaves for another."""

import weakref

import numpy as np

from ...ops.cpu.kernels.stages import APPENDS, DATA, DIMS, NBYTES, RANK, ROOM, SPARE, SWAPS
from ...ops.ir.types import STRING, Quantization
from ...ops.process.pages import CACHE_LINE, in_small_pages, spare_bytes
from ...proto.base.limits import MAX_RANK
from ...proto.base.quantized_array import QuantizedArray

LARGE_BYTES = 2**16
"""From this size on, an input is read where it lies and an output is handed over, since a copy would cost more."""
MAX_SLACK = 4
"""An output is copied rather than handed over in memory of which more than so many times its size is resident."""


def element_bits(array: np.ndarray) -> list[int]:
    return array.reshape(-1).view(f"i{array.itemsize}").tolist()


def address_of(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


class Register:
    """Its `words` say what it holds, and native code may change them. Python only keeps the memory alive."""

    __slots__ = (
        "_dtype",
        "_fed",
        "_fed_shape",
        "_is_hoarded",
        "_leases",
        "_memory",
        "_quantization",
        "_seen",
        "_strings",
        "_untouched",
        "_view",
        "words",
    )

    def __init__(self, dtype: np.dtype, quantization: Quantization | None) -> None:
        self.words = np.zeros(DIMS + MAX_RANK, np.int64)
        self._dtype, self._quantization = dtype, quantization
        self._memory: dict[int, np.ndarray] = {0: np.empty(0, np.uint8)}
        self._strings = self._fed = self._view = np.empty(0, dtype)
        self._fed_shape: tuple[int, ...] | None = None
        self._seen = b""
        self._leases: list[tuple[weakref.ref[np.ndarray], np.ndarray, int]] = []
        """The latest two results that were handed over, since a caller often still holds one during the next call."""
        self._untouched = 0
        """The bytes at the end of its memory that no result has reached."""
        self._is_hoarded = False
        """Whether the caller keeps results for longer. Their memory then gets no room to grow."""

    @property
    def itemsize(self) -> int:
        return self._dtype.itemsize

    def feed(self, array: np.ndarray) -> bool:
        """For an input, which no stage writes. Returns whether it is only borrowed, and so must be dropped."""
        if array.shape == self._fed_shape:
            self._fed[...] = array
            return False
        # Kernels check an index before they use it, so they must not read those where the caller can change them.
        is_plain = array.dtype == self._dtype and array.flags.c_contiguous and array.flags.aligned
        if self._dtype == STRING or (array.nbytes >= LARGE_BYTES and is_plain and array.dtype.kind == "f"):
            self.borrow(array)
            return True
        nbytes = array.size * self._dtype.itemsize
        self._make_room(DATA, nbytes)
        self._describe(array.shape, nbytes)
        self._fed, self._fed_shape = self.array(), array.shape
        self._fed[...] = array
        return False

    def borrow(self, array: np.ndarray) -> None:
        self.drop()
        if self._dtype == STRING:
            self._strings = array
        elif array.size:
            memory = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            self.words[DATA] = address = address_of(memory)
            self._memory[address] = memory
        self._describe(array.shape, array.nbytes)

    def drop(self) -> None:
        """Let go of its contents."""
        if address := self.words.item(DATA):
            del self._memory[address]
        self.words[DATA] = self.words[ROOM] = self._untouched = 0
        self._strings = self._fed = self._view = self._memory[0]
        self._fed_shape, self._seen = None, b""

    def symbols(self, rank: int) -> list[int]:
        return self.words[RANK : DIMS + rank].tolist()

    def home(self) -> np.ndarray:
        return self._strings if self._dtype == STRING else self._memory[self.words.item(DATA)]

    def array(self) -> np.ndarray:
        """A view of what it holds."""
        if self._dtype == STRING:
            return self._strings
        if (words := self.words.tobytes()) != self._seen:
            shape = self.words[DIMS : DIMS + self.words.item(RANK)].tolist()
            self._view, self._seen = np.ndarray(shape, self._dtype, self.home()), words
        return self._view

    def copy(self) -> np.ndarray:
        array = self.array().copy()
        return QuantizedArray(array, *self._quantization) if self._quantization else array

    def take(self, leasing: list["Register"]) -> np.ndarray:
        """What it holds, as an array that nothing else will write. If that is handed over, it joins `leasing`."""
        array = self.array()
        if (nbytes := array.nbytes) >= LARGE_BYTES and self._is_snug(nbytes):
            memory, untouched = self.home(), min(self._untouched, self.words.item(ROOM) - nbytes)
            lease = np.asarray(memory.data)  # every view of it refers to this very array
            self.drop()
            self._is_hoarded |= len(self._leases) == 2 and self._leases[0][0]() is not None
            self._leases = [*self._leases[-1:], (weakref.ref(lease), memory, untouched)]
            array = np.ndarray(array.shape, array.dtype, lease)
            leasing.append(self)
        else:
            array = array.copy()
        return QuantizedArray(array, *self._quantization) if self._quantization else array

    def _is_snug(self, nbytes: int) -> bool:
        room = self.words.item(ROOM)
        return nbytes <= room <= MAX_SLACK * nbytes + self._untouched

    def reclaim(self) -> None:
        """Take back the memory of an earlier result that nothing refers to any more. Fresh pages are slow to touch."""
        for at, (lease, memory, untouched) in enumerate(self._leases):
            if lease() is None and not self.words.item(DATA):
                del self._leases[at]
                self._memory[address := address_of(memory)] = memory
                self.words[DATA], self.words[ROOM], self._untouched = address, memory.nbytes, untouched

    def reserve(self, mode: int, shape: tuple[int, ...], nbytes: int) -> np.ndarray:
        """Where a stage is to write. What it holds now stays intact as far as that stage reads it."""
        if self._dtype == STRING:
            return np.empty(shape, STRING)
        which, kept = SPARE if mode == SWAPS else DATA, self.words.item(NBYTES) if mode == APPENDS else 0
        self._make_room(which, kept + nbytes, kept, grows=mode in (SWAPS, APPENDS))
        return self._memory[self.words.item(which)][kept:]

    def commit(self, mode: int, shape: tuple[int, ...], nbytes: int, written: np.ndarray) -> None:
        words = self.words
        if self._dtype == STRING and mode == APPENDS:
            written = np.concatenate([self._strings.reshape(words.item(DIMS), *shape[1:]), written])
        if self._dtype == STRING:
            self._strings = written
        if mode == SWAPS:
            words[[DATA, ROOM, SPARE, SPARE + 1]] = words[[SPARE, SPARE + 1, DATA, ROOM]]
        elif mode == APPENDS:
            shape, nbytes = (words.item(DIMS) + shape[0], *shape[1:]), words.item(NBYTES) + nbytes
        self._describe(shape, nbytes)

    def _describe(self, shape: tuple[int, ...], nbytes: int) -> None:
        self.words[NBYTES : DIMS + len(shape)] = nbytes, len(shape), *shape

    def _make_room(self, which: int, nbytes: int, kept: int = 0, grows: bool = False) -> None:
        """What has had to grow will grow again, so it gets room to spare."""
        old, room = self.words.item(which), self.words.item(which + 1)
        if nbytes <= room:
            return
        self._untouched = 0 if grows or self._is_hoarded else spare_bytes(nbytes)
        nbytes += max((nbytes if grows else nbytes // 8) if room else 0, self._untouched)
        memory = in_small_pages(nbytes) if self._untouched else np.empty(nbytes + CACHE_LINE, np.uint8)
        address = address_of(memory)
        memory, address = memory[-address % CACHE_LINE :][:nbytes], address + -address % CACHE_LINE
        memory[:kept] = self._memory[old][:kept]
        self._memory[address] = memory
        self.words[which : which + 2] = address, nbytes
        self._view, self._seen = self._memory[0], b""
        if old:
            del self._memory[old]
