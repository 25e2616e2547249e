"""Gather what the report shows, and write it into the page."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib import resources
from string import Template

import numpy as np

from ...planning import Course
from ...predictor import Predictor
from ..graphs import as_written
from ..profiling import Profile, profile
from ..short_names import short_names
from ..step_details import stand_in
from .arenas import ArenaMap, arena_maps
from .diagram import Diagram
from .fates import connect
from .planned import PlannedModel
from .sheets import LONGEST_LINE, draw
from .written import WrittenModel

_SCRIPTS = ("elements.js", "viewport.js", "pane.js", "facts.js", "times.js", "memory.js", "page.js")


@dataclass(frozen=True)
class Report:
    title: str
    before: Diagram
    after: Diagram
    profile: Profile
    arenas: list[ArenaMap]

    def dot(self) -> str:
        """The optimized graph, for Graphviz."""
        return self.after.dot()

    def html(self) -> str:
        """A page that needs no other file. Its script writes the model's names into it, as text."""
        labels = short_names((box.name for box in (*self.before.boxes, *self.after.boxes)), LONGEST_LINE)
        data = asdict(self)
        del data["profile"]["timeline"]
        for side, diagram in ("before", self.before), ("after", self.after):
            boxes = [vars(box) | {"label": labels[box.name], "heading": box.heading} for box in diagram.boxes]
            data[side] = {"boxes": boxes, "sheets": draw(diagram, labels)}
        return Template(_part("page.html")).substitute(
            style=_part("page.css"),
            script="\n".join(map(_part, _SCRIPTS)),
            data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        )


def report(predictor: Predictor, inputs: Mapping[str, np.ndarray], *, title: str = "model", runs: int = 10) -> Report:
    predictor, net = stand_in(predictor), predictor.config.net
    written = WrittenModel(net, *as_written(predictor.config, inputs))
    course, plan = Course(predictor.graph(inputs)), predictor.plan(inputs)
    stages, times = plan.stages or [plan], profile(predictor, inputs, runs=runs, new_sizes=False)
    planned = PlannedModel(stages, course, net.interface.outputs, times)
    connect(written, planned, course)
    return Report(title, written.diagram, planned.diagram, times, arena_maps(stages, planned))


def _part(name: str) -> str:
    return resources.files(__package__).joinpath("page", name).read_text("utf-8")
