"""Recommendations from two logs of orders, beside counts, `implicit`'s ALS and gensim.

The last tenth of the baskets, by time, is the test: given an item, is the next one in its basket among
the top 10? ALS is tuned on the tenth before that. gramloom runs with its defaults.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import gramloom
from benchmarks import item_peers as peers
from benchmarks import measure as m
from benchmarks.item_peers import TOP, Log

FEATURES = "manufacturer_id,department,brand,product_category,product_type"
COUNTS = {
    "Best-sellers": peers.best_sellers,
    "Counts: in the same basket": peers.same_basket,
    "Counts: the same, over the basket's size": peers.same_basket_by_size,
    "Counts: within 5 places, over the distance": peers.within_five,
    "Counts: the same, forward only": peers.five_after,
}
# Each setting is tuned in turn, from the first values.
ALS = {"regularization": (30, 3, 300), "alpha": (4, 1, 16), "factors": (64, 32, 128)}


def retail(folder: Path) -> pd.DataFrame:
    days = (
        pd.read_csv(file, dtype={"InvoiceNo": str, "StockCode": str})
        for file in sorted(folder.glob("*.csv"))
    )
    lines = pd.concat(days).query("Quantity >= 1")
    return lines[["InvoiceNo", "StockCode", "InvoiceDate"]].set_axis(
        ["group", "item", "time"], axis=1
    )


def grocery(folder: Path) -> pd.DataFrame:
    columns = ["basket_id", "product_id", "transaction_timestamp"]
    lines = pd.read_parquet(folder / "transactions.parquet", columns=columns)
    return lines.set_axis(["group", "item", "time"], axis=1).astype({"item": str})


class Task:
    """A log, cut after `tenths` of its groups. The next tenth is its test."""

    def __init__(self, events: pd.DataFrame, *, baskets: bool, tenths: int = 9) -> None:
        self.events, self.baskets = events, baskets
        events = events.sort_values("time", kind="stable")
        if baskets:
            events = events.drop_duplicates(["group", "item"])
        groups, (items, names) = pd.factorize(events["group"])[0], pd.factorize(events["item"])
        within = np.random.default_rng(0).random(len(items)) if baskets else np.arange(len(items))
        order = np.lexsort((within, groups))
        log = Log(groups[order], items[order], names)
        cut, end = ((groups.max() + 1) * part // 10 for part in (tenths, tenths + 1))
        self.rows, self.log, test = events[groups < cut], log.between(0, cut), log.between(cut, end)
        is_pair = (np.diff(test.groups) == 0) & (np.diff(test.items) != 0)
        self.groups, self.next = test.groups[1:][is_pair], test.items[1:][is_pair]
        self.asked, self._question = np.unique(test.items[:-1][is_pair], return_inverse=True)
        self.is_cold = (self.log.sales()[self.asked] == 0)[self._question]

    def hits(self, answers: np.ndarray) -> np.ndarray:
        return (answers[self._question] == self.next[:, None]).any(axis=1)

    def warm_hits(self, answers: np.ndarray) -> np.ndarray:
        """An item with no earlier event is a miss for every method."""
        return self.hits(answers) & ~self.is_cold

    def ours(self, work: Path, **settings: object) -> np.ndarray:
        fields = {"group_field": "group", "item_field": "item", "time_field": "time"}
        run = gramloom.run(
            self.rows, work / "run", baskets=self.baskets, overwrite=True, **fields, **settings
        )
        table, names = gramloom.neighbours(run.model, top=TOP).to_pandas(), self.log.names
        rows = pd.Index(names[self.asked]).get_indexer(table["token"])
        table, answers = table[rows >= 0], np.full((len(self.asked), TOP), -1)
        answers[rows[rows >= 0], table["rank"] - 1] = names.get_indexer(table["neighbour"])
        return answers

    def margin(self, leads: np.ndarray) -> float:
        """The standard error of the mean of `leads`, over groups."""
        return float(np.linalg.norm(np.bincount(self.groups, leads - leads.mean())) / len(leads))


def tuned_als(task: Task) -> tuple[dict[str, float], str]:
    trial = Task(task.events, baskets=task.baskets, tenths=8)
    best, found = {name: values[0] for name, values in ALS.items()}, {}
    for name, values in ALS.items():
        for settings in (best | {name: value} for value in values):
            if (key := tuple(settings.values())) not in found:
                ways = peers.als(trial.log, trial.asked, ordered=not task.baskets, **settings)
                found[key] = max((trial.warm_hits(ways[way]).mean(), way) for way in ways)
        best = dict(zip(ALS, max(found, key=found.get), strict=True))
    return best, found[tuple(best.values())][1]


def quality(name: str, task: Task, work: Path) -> None:
    m.heading(f"{name}: {len(task.next):,} pairs", "Hit rate at 10", "gramloom's lead")
    ours = task.warm_hits(task.ours(work))
    m.row("gramloom", f"{ours.mean():.4f}", "")

    def compare(name: str, answers: np.ndarray) -> None:
        theirs = task.warm_hits(answers)
        margin = task.margin(1.0 * ours - theirs) / theirs.mean()
        m.row(
            name, f"{theirs.mean():.4f}", f"{ours.mean() / theirs.mean() - 1:+.1%} ± {margin:.1%}"
        )

    for way, answer in COUNTS.items():
        compare(way, answer(task.log, task.asked))
    compare("gensim's skip-gram", peers.skipgram(task.log, task.asked))
    settings, way = tuned_als(task)
    answers = peers.als(task.log, task.asked, ordered=not task.baskets, **settings)[way]
    compare(f"ALS by {way}, {settings}", answers)


def cold(task: Task, products: Path, work: Path) -> None:
    m.heading("Grocery with features", f"{task.is_cold.sum():,} pairs of unsold items", "All pairs")
    for name, answers in {
        "gramloom": task.ours(work, items=products, item_features=FEATURES),
        "Best-sellers": peers.best_sellers(task.log, task.asked),
    }.items():
        hits = task.hits(answers)
        m.row(name, f"{hits[task.is_cold].mean():.4f}", f"{hits.mean():.4f}")


def our_speed(log: Path, work: Path) -> dict[str, float]:
    """Returns gensim's names for the settings that were used."""
    fields = (
        "--group-field=basket_id",
        "--item-field=product_id",
        "--time-field=transaction_timestamp",
    )
    run = m.gramloom("run", log, *fields, "--baskets", "--json", out=work / "timed")
    table = m.gramloom("neighbours", work / "timed", out=work / "neighbours.parquet")
    steps = f"run {run.seconds:.1f} s, neighbours {table.seconds:.1f} s"
    m.row(
        "gramloom",
        steps,
        f"{run.seconds + table.seconds:.1f}",
        f"{max(run.megabytes, table.megabytes):.0f}",
    )
    dataset, model = run.json()["dataset"]["settings"], run.json()["model"]
    same = {name: dataset[name] for name in ("window", "min_count", "sample")}
    return same | {
        "negative": dataset["negatives"],
        "vector_size": model["settings"]["dim"],
        "epochs": len(model["epochs"]),
    }


def speed(log: Path, work: Path) -> None:
    m.heading("Grocery, from the log to the top 20", "Steps", "Seconds", "MB")
    settings = our_speed(log, work)
    peer = m.measure(sys.executable, "-m", "benchmarks.item_peers", log, json.dumps(settings))
    steps = ", ".join(f"{step} {seconds:.1f} s" for step, seconds in peer.json().items())
    m.row(
        f"pandas and gensim, {settings}",
        steps,
        f"{sum(peer.json().values()):.1f}",
        f"{peer.megabytes:.0f}",
    )


def main() -> None:
    parts = ["in-order", "retail-baskets", "grocery-baskets", "cold", "speed"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("retail", type=Path, help="a folder of UCI Online Retail's daily CSV files")
    parser.add_argument(
        "--grocery",
        type=Path,
        required=True,
        help="a folder with The Complete Journey's transactions.parquet and products.parquet",
    )
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    with m.workspace() as work:
        if "in-order" in options.only:
            quality("Retail in order", Task(retail(options.retail), baskets=False), work)
        if "retail-baskets" in options.only:
            quality("Retail as baskets", Task(retail(options.retail), baskets=True), work)
        if "grocery-baskets" in options.only:
            quality("Grocery as baskets", Task(grocery(options.grocery), baskets=True), work)
        if "cold" in options.only:
            cold(
                Task(grocery(options.grocery), baskets=True),
                options.grocery / "products.parquet",
                work,
            )
        if "speed" in options.only:
            speed(options.grocery / "transactions.parquet", work)


if __name__ == "__main__":
    main()
