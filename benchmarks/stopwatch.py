"""Runs the command in its arguments. Adds seconds, peak MB and CPU seconds to standard error."""

import os
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    cpu_seconds = usage.ru_utime + usage.ru_stime
    print(f"\n{time.perf_counter() - start} {megabytes} {cpu_seconds}", file=sys.stderr)
    sys.exit(os.waitstatus_to_exitcode(status))
