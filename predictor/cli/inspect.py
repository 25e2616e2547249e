"""`recaffe inspect`: what a model is, and what recaffe would do with it."""

import fnmatch
from collections import Counter
from collections.abc import Sequence
from typing import Annotated

import typer

from ...proto.base.errors import InputError
from .. import tools
from ..tools.inspection import BlobRow, Inspection, PassEvent, Placed
from . import options
from .console import notice, plain, stdout
from .groups import ExampleOptions, ModelOptions
from .names import folded
from .progress import compile_progress
from .tables import print_json, print_table, scaled
from .terms import worded

_LONGEST_VALUE = 160

Blobs = Annotated[
    list[str] | None,
    typer.Option("--blob", metavar="NAME", help="Show this blob's shape. 'conv*' shows several, and '*' all."),
]
Passes = Annotated[bool, typer.Option("--passes", help="List each rewrite, and each one that was declined.")]
Steps = Annotated[bool, typer.Option("--steps", help="List each step with its device, and why others declined it.")]


def inspect(
    model: ModelOptions,
    example: ExampleOptions,
    blobs: Blobs = None,
    passes: Passes = False,
    steps: Steps = False,
    as_json: options.Json = False,
) -> None:
    """Describe a model, even one that cannot run: shapes, size, faults, rewrites and devices."""
    with compile_progress():
        result = tools.inspect(
            model.model,
            model.predict_net,
            inputs=example.arrays,
            wording=lambda error: worded(example.explained(error)),
            **model.keywords(),
        )
    if blobs and result.blobs:
        result.blobs = [blob for pattern in blobs for blob in _matching(result.blobs, pattern)]
    if as_json:
        print_json(result)
        return
    _print_overview(result)
    _print_passes(result.passes, each=passes)
    _print_steps(result.steps, each=steps)
    if blobs:
        print_table("Blobs", ("name", "type", "from"), [(b.name, b.type, b.writer) for b in result.blobs])
    if result.findings:
        stdout.print()
    for finding in result.findings:
        stdout.print(notice(finding.kind, finding.message), soft_wrap=not stdout.is_terminal)


def _matching(blobs: Sequence[BlobRow], pattern: str) -> list[BlobRow]:
    found = [blob for blob in blobs if blob.name == pattern or fnmatch.fnmatchcase(blob.name, pattern)]
    if not found:
        raise InputError(f"the outputs need no blob named {pattern!r}. --blob '*' lists those that they do.")
    return found


def _print_overview(result: Inspection) -> None:
    inner = result.inner_operators
    facts = {
        "Format": result.format,
        "Operators": f"{sum(result.operators.values()):,}" + (f", {inner:,} of them in subgraphs" if inner else ""),
        "Parameters": f"{result.parameters:,} in {scaled(result.parameter_bytes, 'B')}",
    }
    if result.flops is not None and result.arena_bytes is not None:
        facts |= {"FLOPs": scaled(result.flops), "Arena": f"{scaled(result.arena_bytes, 'B')}, with inputs and results"}
    for name, fact in facts.items():
        stdout.print(plain(name.ljust(11), "bold"), plain(fact))
    print_table("Metadata", ("key", "value"), [(key, _excerpt(value)) for key, value in result.metadata.items()])
    headers = "name", "declared", "in this call"
    for title, declared, spare in ("Inputs", result.inputs, headers[2:]), ("Outputs", result.outputs, ()):
        rows = folded((name, (type_, result.example_types.get(name, ""))) for name, type_ in declared.items())
        print_table(title, headers, [(name, *types) for name, types in rows], spare=spare)
    print_table("Operators", ("operator", ">count"), result.operators.items())


def _excerpt(value: str) -> str:
    if len(value) <= _LONGEST_VALUE:
        return value
    return f"{' '.join(value[: _LONGEST_VALUE // 4].split())}... ({len(value):,} characters, all in --json)"


def _print_passes(events: Sequence[PassEvent], each: bool) -> None:
    def change(event: PassEvent) -> str:
        return f"declined: {event.declined}" if event.declined else f"to {_ops(event.after) or 'nothing'}"

    if each:
        rows = [(event.pass_name, event.where, _ops(event.before), change(event)) for event in events]
        print_table("Passes", ("pass", "at", "nodes", "result"), rows)
        return
    rewrites = Counter(event.pass_name for event in events if not event.declined)
    declines = Counter(event.pass_name for event in events if event.declined)
    reasons = {event.pass_name: event.declined for event in reversed(events) if event.declined}
    names = dict.fromkeys(event.pass_name for event in events)
    print_table(
        "Passes (--passes lists each rewrite)",
        ("pass", ">rewrote", ">declined", "first reason"),
        [(name, rewrites[name], declines[name], reasons.get(name, "")) for name in names],
        spare=["declined"],
    )


def _ops(ops: Sequence[str]) -> str:
    return " ".join(op if count == 1 else f"{count}×{op}" for op, count in Counter(ops).items())


def _print_steps(steps: Sequence[Placed], each: bool) -> None:
    def why(step: Placed) -> str:
        return "; ".join(f"{device}: {reason}" for device, reason in step.declined.items()) or "first choice"

    if each:
        rows = [(index, f"{s.op} {s.details}", s.origin, s.device, why(s)) for index, s in enumerate(steps)]
        print_table("Steps", (">step", "op", "from", "device", "why"), rows, spare=("why", "device"))
        return
    kinds = Counter((step.op, step.device, why(step)) for step in steps).most_common()
    print_table("Steps (--steps lists each)", (">count", "op", "device", "why"), [(n, *kind) for kind, n in kinds])
