"""Queries that are numbers, as ids are when they come from a database or a data frame."""

from collections.abc import Container
from typing import TypeAlias

import numpy as np

from gramloom.reading.columns import as_whole_number

Id: TypeAlias = str | int | float


def as_token(query: Id, known: Container[str] = ()) -> str:
    """The text that a number was read as: `17850` for 17850.0, unless a CSV wrote `17850.0`."""
    if isinstance(query, str):
        return query
    token = str(as_whole_number(query.item() if isinstance(query, np.generic) else query))
    return f"{token}.0" if token not in known and f"{token}.0" in known else token
