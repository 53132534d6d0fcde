"""What every way through a block of triples is given."""

from typing import NamedTuple

from gramloom.arrays import Array
from gramloom.jit import step


class Weights(NamedTuple):
    """Laid out by a `RowLayout`. Threads share them without locks (Hogwild)."""

    inputs: Array
    outputs: Array


class Pass(NamedTuple):
    """How to go through one block. `frozen` lets only the documents' rows change."""

    first_rate: float
    last_rate: float
    frozen: bool
    skipped: Array  # By triple.
    sharing: int = 1  # Only one in so many triples' negatives are used. A power of two.
    hot_rows: int = 0  # For output rows below this, the thread has copies of its own,
    copies_at: int = 0  # which start at this row.


@step
def output_row(how: Pass, number: int) -> int:
    """Where this thread finds the row of a word or a tree node."""
    return number + how.copies_at * (number < how.hot_rows)


@step
def rate_for(how: Pass, triple: int) -> float:
    return how.first_rate - (how.first_rate - how.last_rate) / len(how.skipped) * triple
