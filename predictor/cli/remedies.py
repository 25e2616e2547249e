"""The library's messages say what to do in Python. Here they come to say what to do on the command line."""

import re

_REMEDIES = {
    r"Pass outputs=\[\.\.\.\]": "Give --outputs NAMES",
    r"the option input_shapes overrides": "--any-shape NAME overrides",
    r"input_shapes names": "--any-shape names",
    r"the option `device`": "--device",
    r'Add "cpu" to the device list': "Add cpu to the list of --device",
    r"""device must be "auto", one of \[(.*?)\] or a list""": r"a device must be 'auto', \1 or a list, with commas,",
    r"optimization must be": "a level must be",
    r"(threads must be a whole number from 1 to \d+), or None for all cores": r"\1",
    r"the call does not feed (.*), which the model reads\.": r"no -i NAME=FILE gives \1, which the model reads.",
    r"A call may also override": "-i may also override",
    r" ?If the weights are in a parent workspace, pass run_init=False\.": "",
    r"neither an init net nor the parent workspace supplies": "no init net supplies",
    r"Convert it with \.astype\(np\.(\w+)\)": r"Save it as \1 (in --shape, add :\1)",
    r"Pass an array of strings": "Save it as strings",
    r"Pass (x\.transpose\(0, 3, 1, 2\))": r"Leave out --nhwc for a picture, or save an array x as \1",
    r"Pass (x\.transpose\(0, 2, 3, 1\))": r"Give --nhwc for a picture, or save an array x as \1",
    r"Pass a grey picture \(--grey on the command line\)": "Give --grey for a picture",
    r"Resize the picture to a width of (\d+) and a height of (\d+)": r"Give --size \1x\2, or save an array that size",
    r"Pass (x\.T|x\[0\])": r"Save the array x as \1",
}


def for_command_line(message: str) -> str:
    for in_python, on_command_line in _REMEDIES.items():
        message = re.sub(in_python, on_command_line, message)
    return message
