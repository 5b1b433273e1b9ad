"""The `wordpiece` command."""

import signal
import sys

from . import _native


def main() -> int:
    # Python's handler would only note the signal for later.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["wordpiece", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
