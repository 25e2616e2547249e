"""What `import onnxruntime` finds in a child of a process that asked for the stand-in. It replaces itself."""

import importlib
import importlib.util
import sys
from pathlib import Path

del sys.modules[__name__]
if importlib.util.find_spec("recaffe"):
    importlib.import_module("recaffe.predictor.ort").install()
else:  # another Python, which has only inherited PYTHONPATH
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    importlib.import_module(__name__)
