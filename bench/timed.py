"""Runs a command, then prints its wall time and peak memory as a last JSON line.

A child's peak counts that of the process that started it, so this one stays small.
"""

import os
import sys
import time

started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) // 10**6
print(f'{{"wall_ms": {1000 * (time.perf_counter() - started)}, "peak_mb": {megabytes}}}')
sys.exit(os.waitstatus_to_exitcode(status))
