"""`transcribe-cli`, as pip installs it."""

import signal
import sys

from . import _native


def main() -> int:
    # Python's handler would only note Ctrl-C, until the command is over.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_cli(sys.argv)
