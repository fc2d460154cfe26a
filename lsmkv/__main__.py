"""`python -m lsmkv`, the same as the `lsmkv` command."""

import sys

from lsmkv.cli import main

if __name__ == "__main__":
    sys.exit(main())
