"""What would mend an error, as data. `str` words it for Python; other front doors word it in their own terms.

Advice that reads the same everywhere needs no class, and is a plain string.
"""

from dataclasses import dataclass
from typing import ClassVar


class Remedy:
    has_own_line: ClassVar[bool] = False


@dataclass(frozen=True)
class PythonAdvice(Remedy):
    """Of no use to anyone who does not call Python, so others leave it out."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class ChooseOutputs(Remedy):
    purpose: str

    def __str__(self) -> str:
        return f"Pass outputs=[...] to {self.purpose}."


@dataclass(frozen=True)
class AddCpu(Remedy):
    subject: str
    has_own_line = True

    def __str__(self) -> str:
        return f'Add "cpu" to the device list to run {self.subject} there.'


@dataclass(frozen=True)
class OpenShape(Remedy):
    input: str

    def __str__(self) -> str:
        return "The option input_shapes overrides that."


@dataclass(frozen=True)
class GiveExample(Remedy):
    input: str

    def __str__(self) -> str:
        return f"Give an example of '{self.input}', or its shape."


@dataclass(frozen=True)
class FeedInputs(Remedy):
    inputs: tuple[str, ...]

    def __str__(self) -> str:
        return ""  # the fact says it all


@dataclass(frozen=True)
class ChooseColumns(Remedy):
    def __str__(self) -> str:
        return "Choose an input's with columns={input: [column]}."


@dataclass(frozen=True)
class GiveOption(Remedy):
    option: str
    condition: str
    value: str | float | None = None
    """True for a flag, and None if only the user knows it."""

    def __str__(self) -> str:
        return f"Set {self.option}{'' if self.value is None else f'={self.value!r}'} {self.condition}."


@dataclass(frozen=True)
class Convert(Remedy):
    dtype: str
    """numpy's name, or "string"."""
    needs_scaling: bool = False

    @property
    def ending(self) -> str:
        return ", and scale it as in training." if self.needs_scaling else "."

    def __str__(self) -> str:
        how = "Pass an array of strings" if self.dtype == "string" else f"Convert it with .astype(np.{self.dtype})"
        return how + self.ending


@dataclass(frozen=True)
class ResizePicture(Remedy):
    width: int
    height: int

    def __str__(self) -> str:
        return f"Resize the picture to a width of {self.width} and a height of {self.height}."


@dataclass(frozen=True)
class Rearrange(Remedy):
    """A change to the axes of one input, which has been tried and makes it fit."""

    input: str
    shape: tuple[int, ...]
    finding: str
    expression: str
    """The array that fits, in terms of `x`."""
    layout: str | None = None
    """How to prepare a picture so that it fits: as NCHW, NHWC or grey."""
    adds_axes: bool = False
    has_own_line = True

    @property
    def opening(self) -> str:
        return f"Input '{self.input}' has shape {list(self.shape)}: {self.finding}"

    def __str__(self) -> str:
        if self.adds_axes:
            return f"{self.opening}, as in {self.expression}."
        return f"{self.opening}. Pass {'a grey picture' if self.layout == 'grey' else self.expression}."


@dataclass(frozen=True)
class AddBatchAxes(Remedy):
    has_own_line = True

    def __str__(self) -> str:
        return "The inputs look like one example: add a batch axis to each, as in x[None]."
