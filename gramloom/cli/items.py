"""Commands that recommend."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
