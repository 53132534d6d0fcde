"""The example job of a shop, night after night: do its gates stop the bad nights, and only those?"""

import argparse
import csv
import random
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import duckdb

import gramloom
from benchmarks import measure as m
from gramloom.publish.records import Summary

EXAMPLE = Path(__file__).parents[1] / "examples/shop.toml"
ITEM = "StockCode"
RUNS = "SELECT run_id FROM item_vectors UNION SELECT run_id FROM bought_together"

Fault = Callable[[list[str]], list[str]]
"""From a file's column of item ids to the one that takes its place."""


def night(shop: Path, day: str) -> dict[str, Any]:
    """The job's summary, with the runs that the warehouse then holds as `loaded`."""
    summary = Summary()
    with suppress(gramloom.GateError):
        gramloom.job(shop / "shop.toml", day, summary=summary)
    with duckdb.connect(shop / "shop.duckdb") as connection:
        loaded = [run for (run,) in connection.execute(RUNS).fetchall()]
    return summary.to_json() | {"loaded": loaded}


def failures(summary: dict[str, Any]) -> str:
    failed = (f"`{c['gate']}` ({c['value']:.3f})" for c in summary["checks"] if not c["passed"])
    return ", ".join(failed)


def rows_of(file: Path) -> list[dict[str, str]]:
    with file.open(newline="") as text:
        return list(csv.DictReader(text))


def spoil(file: Path, fault: Fault) -> None:
    rows = rows_of(file)
    items = fault([row[ITEM] for row in rows])
    with file.open("w", newline="") as text:
        writer = csv.DictWriter(text, rows[0])
        writer.writeheader()
        writer.writerows(row | {ITEM: item} for row, item in zip(rows, items, strict=True))


def bad_nights(files: list[Path]) -> Iterator[tuple[str, list[Path], Fault]]:
    draw = random.Random(1)
    ids = sorted({row[ITEM] for file in files for row in rows_of(file)})
    exchanged = dict(zip(ids, draw.sample(ids, len(ids)), strict=True))
    faults: dict[str, Fault] = {
        "Ids shuffled among the rows": lambda items: draw.sample(items, len(items)),
        "Each id exchanged for another": lambda items: [exchanged[item] for item in items],
    }
    for name, fault in faults.items():
        yield f"{name}, in the newest file", files[-1:], fault
        yield f"{name}, in every file", files, fault


def good_nights(shop: Path, days: list[str], before_the_last: Path) -> None:
    m.heading("Night", "Status", "Hit rate", "Co-occurrence", "Best-sellers", "Failed")
    values, statuses = defaultdict(list), Counter[str]()
    for day in days:
        if day == days[-1]:
            shutil.copytree(shop, before_the_last)
        summary = night(shop, day)
        assert summary["loaded"] == [summary["current"]]
        ways = ("model", "cooccurrence", "best_sellers")
        rates = (f"{summary['evidence'][way]['hit_rate']:.3f}" for way in ways)
        m.row(day, summary["status"], *rates, failures(summary))
        statuses[summary["status"]] += 1
        for check in summary["checks"]:
            if check["value"] is not None:
                values[check["gate"]].append(check["value"])
    print(f"\n{dict(statuses)}")
    m.heading("Gate", "Checks", "Least value", "Greatest")
    for gate, seen in values.items():
        m.row(f"`{gate}`", len(seen), f"{min(seen):.3f}", f"{max(seen):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("orders", type=Path, help="UCI Online Retail, as 2010-12-01.csv and so on")
    parser.add_argument("--nights", type=int, default=30)
    options = parser.parse_args()
    last = date.fromisoformat(max(file.stem for file in options.orders.glob("*.csv")))
    days = [str(last - timedelta(days=back)) for back in reversed(range(options.nights))]
    with m.workspace() as work:
        shutil.copytree(options.orders, work / "good/orders")
        shutil.copy(EXAMPLE, work / "good")
        good_nights(work / "good", days, work / "before")

        m.heading("The last night, spoilt", "Status", "The warehouse holds", "Failed")
        for name, files, fault in bad_nights(sorted(options.orders.glob("*.csv"))):
            m.remove(shop := work / "bad")
            shutil.copytree(work / "before", shop)
            for file in files:
                spoil(shop / "orders" / file.name, fault)
            summary = night(shop, days[-1])
            m.row(name, summary["status"], *summary["loaded"], failures(summary))


if __name__ == "__main__":
    main()
