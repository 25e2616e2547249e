"""Read a handwritten digit, dark on light.

python examples/classify_digit.py [PICTURE]
"""

import sys
from pathlib import Path

from recaffe import load
from recaffe.predictor.tools import PictureFormat, read_picture

FOLDER = Path(__file__).parent / "digits"


def main(picture: Path) -> None:
    predictor = load(FOLDER / "model.pb")

    batch = read_picture(picture, PictureFormat(size=(16, 16), grey=True))  # float32[1, 1, 16, 16]
    [probabilities] = predictor({"picture": batch})["probabilities"]

    labels = (FOLDER / "labels.txt").read_text().split()
    print(f"{picture.name}: {labels[probabilities.argmax()]} ({probabilities.max():.1%})")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else FOLDER / "seven.png")
