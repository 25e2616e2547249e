"""Run a script twice: in arenas full of NaN with every plan checked, and with guard pages around every buffer.

python tools/check_guarded.py SHARED/check.py ops saved --levels 2
"""

import runpy
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from reliability.guards import checked, guarded


def main() -> None:
    sys.argv = sys.argv[1:]
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    for mode in checked, guarded:
        print(f"{mode.__name__}: {' '.join(sys.argv)}", flush=True)
        try:
            with mode():
                runpy.run_path(sys.argv[0], run_name="__main__")
        except SystemExit as ending:
            if ending.code:
                raise


if __name__ == "__main__":
    main()
