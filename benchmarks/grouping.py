"""How `prepare` groups made-up events: as the log grows, and when one robot has most of it."""

import argparse
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import measure as m

FIELDS = ("--group-field=user", "--item-field=page", "--time-field=at")
_PAGES, _EVENTS_PER_USER, _YEAR, _START = 100_000, 10, 365 * 86_400, 1_700_000_000
_ROW_GROUP = 1 << 20

_PANDAS = """
import sys, pandas
log = pandas.read_parquet(sys.argv[1]).sort_values("at", kind="stable")
log["page"].astype(str).groupby(log["user"], sort=False).agg(list).tolist()
"""


def write_log(file: Path, people: int, robot: int = 0) -> Path:
    """So many events of each, in no order."""
    random, events = np.random.default_rng(0), people + robot
    schema = pa.schema({"user": pa.int64(), "page": pa.int64(), "at": pa.timestamp("s")})
    with pq.ParquetWriter(file, schema) as writer:
        for start in range(0, events, _ROW_GROUP):
            size = min(_ROW_GROUP, events - start)
            users = 1 + random.integers(people // _EVENTS_PER_USER, size=size)
            users[random.random(size) < robot / events] = 0
            pages = (_PAGES ** random.random(size)).astype(np.int64)  # Zipf's law.
            times = _START + random.integers(_YEAR, size=size)
            writer.write_table(pa.table([users, pages, times], schema=schema))
    return file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="*", default=[2_000_000, 20_000_000])
    parser.add_argument("--robot", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--no-pandas", action="store_true")
    options = parser.parse_args()
    with m.workspace() as work:
        log, out = work / "log.parquet", work / "data"
        m.gramloom("prepare", write_log(log, 1000), *FIELDS, out=out)
        m.heading("Events", "Seconds", "Peak MB", "pandas: seconds", "Peak MB")
        for events in options.events:
            runs = [m.gramloom("prepare", write_log(log, events), *FIELDS, out=out)]
            if not options.no_pandas:
                runs.append(m.measure(sys.executable, "-c", _PANDAS, log))
            m.row(f"{events:,}", *(cell for run in runs for cell in _cost(run)))
        m.heading("A robot's events, beside a million others", "Flags", "Seconds", "Peak MB")
        for events in options.robot:
            write_log(log, 1_000_000, events)
            for flags in ((), ("--session-gap=30m",), ("--baskets",)):
                run = m.gramloom("prepare", log, *FIELDS, *flags, out=out)
                m.row(f"{events:,}", *flags or ["none"], *_cost(run))


def _cost(run: m.Measured) -> tuple[str, str]:
    return f"{run.seconds:.1f}", f"{run.megabytes:.0f}"


if __name__ == "__main__":
    main()
