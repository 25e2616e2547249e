import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from recaffe.predictor import load

EXAMPLES = Path(__file__).parents[2] / "examples"
DIGITS = EXAMPLES / "digits"

# Pen strokes on a 10×10 grid.
STROKES = {
    0: [(5, 1), (3, 2.5), (2.7, 5), (3, 7.5), (5, 9), (7, 7.5), (7.3, 5), (7, 2.5), (5, 1)],
    2: [(3, 2.5), (4.5, 1), (6.3, 2), (6, 4.5), (3, 8.7), (7.7, 8.7)],
    3: [(3, 1.5), (6, 1.2), (6.5, 3), (4.7, 4.7), (7, 6), (6.8, 8), (5, 9), (3, 8.5)],
    6: [(6, 1), (4, 2.5), (3, 6), (4, 8.8), (6.5, 8.7), (7.2, 6.7), (5.7, 5.3), (3.2, 6)],
}


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_digit_command_line():
    options = ["-i", DIGITS / "seven.png", "--size", "16", "--grey", "--labels", DIGITS / "labels.txt", "--top", "1"]
    assert python("-m", "recaffe.predictor.cli", "run", DIGITS, *options).endswith("class 7  seven\n")


def test_the_digit_script(tmp_path):
    assert python(EXAMPLES / "classify_digit.py").startswith("seven.png: seven")
    ink = ImageOps.invert(Image.open(DIGITS / "seven.png"))
    Image.merge("LA", [Image.new("L", ink.size), ink]).save(tmp_path / "transparent.png")
    assert python(EXAMPLES / "classify_digit.py", tmp_path / "transparent.png").startswith("transparent.png: seven")


def test_the_python_in_the_readme(monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", Path("README.md").read_text("utf-8"), re.DOTALL)), names)
    assert names["outputs"]["probabilities"].shape == (1, 10)


@pytest.mark.parametrize("level", [0, 1, 2])
def test_the_digit_model_reads_digits_that_it_has_never_seen(level):
    batch = []
    for stroke in STROKES.values():
        picture = Image.new("L", (200, 200), "white")
        ImageDraw.Draw(picture).line([(20 * x, 20 * y) for x, y in stroke], "black", 22, joint="curve")
        batch.append([np.asarray(picture.resize((16, 16), Image.Resampling.BILINEAR))])
    [probabilities] = load(DIGITS, optimization=level)([np.float32(batch)])
    assert probabilities.argmax(axis=1).tolist() == list(STROKES)


@pytest.mark.network
def test_the_photo_script_gives_one_answer_at_every_level(tmp_path):
    Image.effect_mandelbrot((300, 240), (-2, -1.2, 1, 1.2), 50).save(tmp_path / "photo.jpg")
    out = python(EXAMPLES / "classify_photo.py", tmp_path / "photo.jpg", "--folder", tmp_path / "model")
    best = [report.splitlines()[1].split(maxsplit=1) for report in out.split("Level ")[1:]]
    percentages, labels = [float(score.rstrip("%")) for score, _ in best], [label for _, label in best]
    assert labels == labels[:1] * 3
    assert np.ptp(percentages) < 0.1
    assert percentages[0] > 2  # chance is 0.1%
