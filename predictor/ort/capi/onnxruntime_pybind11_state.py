"""The names of ONNX Runtime's native module."""

from ..binding import *
from ..description import *
from ..devices import *
from ..enums import *
from ..environment import *
from ..errors import *
from ..options import *
from ..refused import *
from ..session import *
from ..values import *
