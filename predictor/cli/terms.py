"""Errors in the command line's terms: its options, and files in place of arrays."""

import shlex
from dataclasses import dataclass

from ...proto.base import remedies
from ...proto.base.errors import RecaffeError
from ...proto.base.wording import listing

_OPTIONS = {"optimization": "a level", "input_shapes": "--any-shape"}
_PICTURES = {"NCHW": "Leave out --nhwc", "NHWC": "Give --nhwc", "grey": "Give --grey"}


@dataclass(frozen=True)
class ReplaceMadeUp(remedies.Remedy):
    inputs: tuple[str, ...]
    has_own_line = True

    def __str__(self) -> str:
        subject = f"The input '{self.inputs[0]}' was" if len(self.inputs) == 1 else f"{listing(self.inputs, 3)} were"
        name = shlex.quote(self.inputs[0])
        return f"{subject} made up. Give a real one with -i {name}=FILE, or other sizes with --shape {name}=SIZES."


def worded(error: RecaffeError) -> str:
    return error.worded(_remedy, lambda option: _OPTIONS.get(option, f"--{option.replace('_', '-')}"))


def _remedy(remedy: remedies.Remedy) -> str:
    match remedy:
        case remedies.PythonAdvice():
            words = ""
        case remedies.ChooseOutputs(purpose):
            words = f"Give --outputs NAMES to {purpose}."
        case remedies.AddCpu(subject):
            words = f"Add cpu to the list of --device to run {subject} there."
        case remedies.OpenShape(name):
            words = f"--any-shape {shlex.quote(name)} overrides that."
        case remedies.GiveExample(name):
            name = shlex.quote(name)
            words = f"Give an example, as in -i {name}=FILE, or a shape, as in --shape {name}=1,3,224,224"
        case remedies.FeedInputs(names):
            words = f"Give {listing(f'-i {shlex.quote(name)}=FILE' for name in names)}."
        case remedies.ChooseColumns():
            words = "Choose an input's with --column INPUT=COLUMN."
        case remedies.GiveOption(option, condition, value):
            given = "" if value is None or value is True else f" {shlex.quote(str(value))}"
            words = f"Give --{option.replace('_', '-')}{given} {condition}."
        case remedies.Convert("string"):
            words = "Save it as strings."
        case remedies.Convert(dtype):
            words = f"Save it as {dtype} (in --shape, add :{dtype}){remedy.ending}"
        case remedies.ResizePicture(width, height):
            words = f"Give --size {width}x{height}, or save an array that size."
        case remedies.Rearrange(layout=str(layout)):
            words = f"{remedy.opening}. {_PICTURES[layout]} for a picture, or save an array x as {remedy.expression}."
        case remedies.Rearrange():
            words = f"{remedy.opening}. Save the array x as {remedy.expression}."
        case _:
            words = str(remedy)
    return words
