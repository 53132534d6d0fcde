"""Shortening the start of a command, in ways that are safe only in a process of our own."""

import gc
from collections.abc import Sequence

from gramloom import imports
from gramloom.cli.flags import TAKE_BEAM_OPTIONS

# Importing Beam and Numba makes a third of a million objects that live to the end. Searching them
# for garbage would add a fifth to a small job.
_OBJECTS_BETWEEN_COLLECTIONS = 500_000

# Beam loads pandas and the client of every store that it can reach, which triples the time of its
# import. We reach files through Arrow, so only a cluster's runner needs any, to stage its job.
_BEAM_EXTRAS = (
    "apache_beam.io.gcp.bigquery",
    "azure",
    "boto3",
    "botocore",
    "bson",
    "dill",
    "google.api_core",
    "google.auth",
    "google.cloud.storage",
    "hdfs",
    "pandas",
)


def collect_garbage_rarely() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def spare_imports(arguments: Sequence[str]) -> None:
    """Call it once the command line is known to be sound, since it loads Arrow."""
    names_a_runner = any(argument.startswith("--runner") for argument in arguments)
    if arguments[0] in TAKE_BEAM_OPTIONS and not names_a_runner:
        imports.do_without("apache_beam", _BEAM_EXTRAS)
    # Arrow imports pandas to ask whether the first list that it converts is a Series. That takes a
    # fifth of a second, and no command is ever given one.
    with imports.hidden(["pandas"]):
        import pyarrow as pa

        pa.array([])
