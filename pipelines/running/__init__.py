"""Running the graph: the choice of runner, restarting, cancelling, and reporting failures."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from gramloom import imports


@contextmanager
def root_logger_left_alone() -> Iterator[None]:
    """Beam logs through the root logger, which configures it behind our caller's back."""
    root, handler = logging.getLogger(), logging.NullHandler()
    root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)


with root_logger_left_alone():
    imports.load("apache_beam")
