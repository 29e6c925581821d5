"""`python -m dbow_loop` is `dbow-loop`."""

import sys

from dbow_loop.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
