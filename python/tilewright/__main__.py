"""The `tilewright` command of a wheel: it hands the process over to the native one."""

import os
import signal
import sys

from ._paths import COMMAND


def main() -> None:
    # Python ignores these, and a program that it starts would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(COMMAND, ["tilewright", *sys.argv[1:]])


if __name__ == "__main__":
    main()
