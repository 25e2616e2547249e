"""Errors in the command line's terms: its options, and files in place of arrays."""

import shlex
from dataclasses import dataclass

from ...proto.base import remedies
from ...proto.base.errors import RecaffeError
from ...proto.base.wording import listing

_OPTIONS = {"optimization": "a level", "input_shapes": "--any-shape"}
_PICTURES = {"NCHW": "Leave out --nhwc", "NHWC": "Give --nhwc", "grey": "Give --grey"}

offered: set[str] = set()
"""The options of the subcommand that is running."""


@dataclass(frozen=True)
class ReplaceMadeUp(remedies.Remedy):
    inputs: tuple[str, ...]
    has_own_line = True

    def __str__(self) -> str:
        several = f"The inputs {listing(self.inputs, 3)} were"
        subject = several if self.inputs[1:] else f"The input '{self.inputs[0]}' was"
        name = shlex.quote(self.inputs[0])
        return f"{subject} made up. Give a real one with -i {name}=FILE, or other sizes with --shape {name}=SIZES."


def worded(error: RecaffeError) -> str:
    return error.worded(_remedy, _option)


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def _option(option: str) -> str:
    return _OPTIONS.get(option) or (_flag(option) if _flag(option) in offered else option)


def _remedy(remedy: remedies.Remedy) -> str:
    """Nothing, where it takes an option that the subcommand lacks."""
    needed = None
    match remedy:
        case remedies.PythonAdvice():
            words = ""
        case remedies.ChooseOutputs(purpose):
            needed, words = "--outputs", f"Give --outputs NAMES to {purpose}."
        case remedies.AddCpu(subject):
            needed, words = "--device", f"Add cpu to the list of --device to run {subject} there."
        case remedies.OpenShape(name):
            needed, words = "--any-shape", f"--any-shape {shlex.quote(name)} overrides that."
        case remedies.GiveExample(name):
            needed, name = "--shape", shlex.quote(name)
            words = f"Give an example, as in -i {name}=FILE, or a shape, as in --shape {name}=1,3,224,224"
        case remedies.FeedInputs(names) if "--column" not in offered:  # there, -i is the whole data set
            needed, words = "-i", f"Give {listing((f'-i {shlex.quote(name)}=FILE' for name in names), 3)}."
        case remedies.ChooseColumns():
            needed, words = "--column", "Choose an input's with --column INPUT=COLUMN."
        case remedies.GiveOption(option, condition, value):
            given = "" if value is None or value is True else f" {shlex.quote(str(value))}"
            needed, words = _flag(option), f"Give {_flag(option)}{given} {condition}."
        case remedies.Convert("string"):
            words = "Save it as strings."
        case remedies.Convert(dtype):
            words = f"Save it as {dtype}{f' (in --shape, add :{dtype})' * ('--shape' in offered)}{remedy.ending}"
        case remedies.ResizePicture(width, height):
            needed, words = "--size", f"Give --size {width}x{height}, or save an array that size."
        case remedies.Rearrange(layout=str(layout)) if "--nhwc" in offered:
            words = f"{remedy.opening}. {_PICTURES[layout]} for a picture, or save an array x as {remedy.expression}."
        case remedies.Rearrange():
            words = f"{remedy.opening}. Save the array x as {remedy.expression}."
        case _:
            words = str(remedy)
    return words if needed is None or needed in offered else ""
