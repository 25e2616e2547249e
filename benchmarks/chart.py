"""Draw docs/races.svg from the speed-ups in docs/performance.md, so that the figures stand in one place.

    pip install matplotlib && python benchmarks/chart.py

Each heading becomes a row, and each number in a column with the title "Speed-up" becomes a dot.
"""

import statistics
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parents[1] / "docs"
WIN, LOSS, INK = "#0b62c4", "#d9480f", "#1f2933"
TICKS = (0.1, 0.25, 0.5, 1, 2, 4, 10)


def races(page: str) -> dict[str, list[float]]:
    found = defaultdict(list)
    heading, titles = "", []
    for line in page.splitlines():
        cells = [cell.strip(" *") for cell in line.strip("|").split("|")]
        if not line.startswith("|"):
            heading, titles = line.lstrip("# ") if line.startswith("#") else heading, []
        elif not titles:
            titles = cells
        elif not line.startswith("|---"):
            for title, cell in zip(titles, cells, strict=True):
                if title == "Speed-up":
                    found[heading].append(float(cell))
    return found


def draw(speed_ups: dict[str, list[float]], file: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "races", "text.color": INK, "font.size": 10})
    figure, axes = plt.subplots(figsize=(9, 0.36 * len(speed_ups) + 1.1), layout="constrained")
    for row, own in enumerate(speed_ups.values()):
        spread = 0.18 * np.cos(2.4 * np.arange(len(own)))
        axes.scatter(own, row + spread, s=22, c=[WIN if x >= 1 else LOSS for x in own], alpha=0.7, linewidths=0)
    axes.axvline(1, color=INK, linewidth=1)
    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick:g}×" for tick in TICKS])
    axes.set_yticks(range(len(speed_ups)), list(speed_ups))
    axes.set_ylim(len(speed_ups) - 0.5, -0.5)
    axes.set_xlabel("recaffe's speed over that of the fastest peer. A dot is one race, and a red one is lost.")
    means = axes.secondary_yaxis("right")
    means.set_yticks(range(len(speed_ups)), [f"{statistics.geometric_mean(own):.2f}×" for own in speed_ups.values()])
    means.set_ylabel("Geometric mean")
    axes.minorticks_off()
    axes.grid(color="#e4e8ec")
    axes.set_axisbelow(True)
    figure.savefig(file, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))


if __name__ == "__main__":
    draw(races((DOCS / "performance.md").read_text("utf-8")), DOCS / "races.svg")
