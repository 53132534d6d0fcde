"""The command that filters a corpus by perplexity."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
