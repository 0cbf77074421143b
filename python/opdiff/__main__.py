"""The command `opdiff`, which is the runner."""

import os
import sys
from pathlib import Path


def main() -> None:
    runner = Path(__file__).parent / "bin" / "runner"
    # Backends that are written in Python run in this interpreter's environment.
    os.environ.setdefault("OPDIFF_PYTHON", sys.executable)
    os.execv(runner, [str(runner), *sys.argv[1:]])


if __name__ == "__main__":
    main()
