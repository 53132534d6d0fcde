"""Commands that recommend."""

from typing import Annotated

import gramloom
from gramloom.cli.options import Flags, Json, show
from gramloom.schemas.settings.items import NeighbourFileSettings


def neighbours(
    model: str,
    /,
    *,
    out: str,
    settings: Annotated[NeighbourFileSettings | None, Flags] = None,
    json: Json = False,
) -> None:
    """Write the best neighbours of every item or word: token, rank, neighbour, score.

    Args:
        model: A model, the output of `run`, or a word2vec, GloVe or fastText file.
        out: The Parquet file to write.
    """
    from gramloom.api.items import write_neighbours

    rows = write_neighbours(model, out, settings or NeighbourFileSettings())
    show(json, {"rows": rows}, [f"{rows:,} rows in {out}"])


def recommend(model: str, /, *items: str, top: int = 10, json: Json = False) -> None:
    """List the items that are likeliest to join a basket, or to follow a history.

    Args:
        model: A model, or the output of `run`.
        items: The ids in the basket, or those of the history with the latest last.
        top: How many items.
    """
    found = gramloom.recommend(model, items, top)
    lines = [[each.token, f"{each.score:.4f}"] for each in found]
    if any(each.label for each in found):
        lines = [[*cells, each.label or ""] for cells, each in zip(lines, found, strict=True)]
    show(json, [each._asdict() for each in found], lines)


COMMANDS = (neighbours, recommend)
