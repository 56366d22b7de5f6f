"""`python -m pipeline` is `covseg`, for launchers such as torchrun that want a module."""

import sys

from pipeline.cli import main

if __name__ == "__main__":
    sys.exit(main())
