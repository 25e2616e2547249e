"""Results go to stdout and everything else to stderr. Names come from files, so they are never read as markup."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

FOUND_FAULTS = 3
"""The exit status of a command that did its job, and found blobs that differ or rows that cannot be scored."""

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold"}

stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def plain(text: str, style: str = "") -> Text:
    """`text` on one line, with escapes for control characters and for whatever the terminal's encoding lacks."""
    visible = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return Text(visible.encode(stdout.encoding, "backslashreplace").decode(stdout.encoding), style)


def say(sentences: str, style: str = "") -> None:
    """Broken between words in a terminal, and on one line in a pipe."""
    stdout.print(plain(sentences, style), soft_wrap=not stdout.is_terminal)


def wrapped(heading: str, items: Sequence[str]) -> Text:
    """A list on the heading's line if it fits there, and else an item a line."""
    line = plain(f"{heading} {', '.join(items)}")
    return line if line.cell_len <= stderr.width else Text("\n  ").join(map(plain, [heading, *items]))


def notice(kind: str, message: str) -> Text:
    """Further lines are indented, so that no name with a line break in it passes for a notice of its own."""
    first, *rest = message.split("\n")
    lines = [plain(first), *(plain("  " + line.removeprefix("  ")) for line in rest)]
    return Text.assemble((f"{kind}:", _STYLES[kind]), " ", Text("\n").join(lines))


def warn(message: str) -> None:
    stderr.print(notice("warning", message))


def error(message: str) -> None:
    stderr.print(notice("error", message))
