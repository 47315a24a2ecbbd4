"""`transcribe-corpus`: many recordings, on a Ray cluster, to Parquet.

The driver lists the `inputs`, leaves out those that the `output` has, and has `plan` pack the rest into units of
about one length. Ray Data hands those to the `cluster`'s actors, and again if one dies. Only the driver writes.
"""

import os
import sys
from importlib.util import find_spec


def main() -> int:
    if not all(map(find_spec, ("ray", "pyarrow", "pandas"))):
        print("error: transcribe-corpus needs Ray: pip install 'transcribe-gguf[ray]'", file=sys.stderr)
        return 1
    from .arguments import parse

    args = parse()
    # Ray reads these when it is imported.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    if not args.address:
        # Despite its name, this keeps Ray on loopback on every system. Nothing else needs to reach it.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        # By default its workers give way to any other program.
        os.environ.setdefault("RAY_worker_niceness", "0")  # noqa: SIM112
    from .run import run

    return run(args)
