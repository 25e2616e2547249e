"""Score a whole data set, in this process or on Ray. Importing this needs pyarrow and filelock."""

from .job import Progress, score
from .output import Outcome
from .rows import Skipped
from .text_format import TextFormat

__all__ = ["Outcome", "Progress", "Skipped", "TextFormat", "score"]
