"""The top 20 of a million items: time, memory, and the share of the exact answers that is found."""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import measure as m
from gramloom.arrays import Array, to_numpy
from gramloom.items.neighbours import names_in
from gramloom.items.together import Together
from gramloom.schemas.tables import EMBEDDINGS
from gramloom.storage.folders import Model, open_model
from gramloom.vectors.nearest import unit_rows

TOP, SAMPLE, SESSION = 20, 1000, 10


def write_log(items: int, events: int, file: Path) -> None:
    """Sessions that wander in a tree of categories. Most items are rare, and so have noisy vectors."""
    random = np.random.default_rng(1)
    sessions = events // SESSION
    home = np.repeat(random.integers(0, items, sessions), SESSION)
    reach = random.choice([30, 1000, 30_000, items], len(home), p=[0.5, 0.25, 0.15, 0.1])
    item = home // reach * reach + random.integers(0, reach)
    # Half of the events go to the best-seller of the item's 10, 100 or 1,000.
    step = random.choice([1, 10, 100, 1000], len(home), p=[0.5, 0.25, 0.15, 0.1])
    item = np.where(step > 1, item // step * step, item) % items
    rows = {"session": np.repeat(np.arange(sessions), SESSION), "item": item}
    pq.write_table(pa.table(rows), file)


def train(work: Path, items: int) -> Path:
    write_log(items, 12 * items, work / "log.parquet")
    flags = ("--group-field=session", "--item-field=item", "--dim=64", "--epochs=3")
    m.gramloom("run", work / "log.parquet", *flags, out=work / "shop")
    return work / "shop"


def exact(model: Model, kind: str, rows: Array) -> Array:
    if kind == "together":  # So few queries are searched exactly.
        return np.concatenate([batch.found for batch in Together.of(model).best(rows, TOP)])
    unit, found = unit_rows(model.matrix(EMBEDDINGS)), []
    for part in np.array_split(rows, 20):
        cosines = unit[part] @ unit.T
        cosines[np.arange(len(part)), part] = -np.inf
        found.append(np.argpartition(cosines, -TOP, axis=1)[:, -TOP:].copy())
    return np.concatenate(found)


def recall(model: Model, kind: str, table: Path, rows: Array) -> float:
    tokens, _ = names_in(model)
    listed = pq.read_table(table, filters=pc.field("token").isin(tokens.take(rows)))
    found = to_numpy(pc.index_in(listed["neighbour"], tokens)).reshape(len(rows), TOP)
    return float((exact(model, kind, rows)[:, :, None] == found[:, None]).any(axis=2).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--model", type=Path, help="a model of events, in place of a made-up log's")
    parser.add_argument("--kinds", nargs="+", default=["alike", "together"])
    options = parser.parse_args()
    with m.workspace() as work:
        model = open_model(options.model or train(work, options.items))
        items, table = model.manifest.rows(EMBEDDINGS.name), work / "neighbours.parquet"
        samples = np.arange(SAMPLE), np.sort(np.random.default_rng(2).permutation(items)[:SAMPLE])
        m.heading(f"{items:,} items", "Seconds", "MB", "Found: commonest", "at random")
        for kind in options.kinds:
            done = m.gramloom("neighbours", model.location, "--top", TOP, "--kind", kind, out=table)
            found = (f"{recall(model, kind, table, rows):.1%}" for rows in samples)
            m.row(f"`{kind}`", f"{done.seconds:.0f}", f"{done.megabytes:.0f}", *found)


if __name__ == "__main__":
    main()
