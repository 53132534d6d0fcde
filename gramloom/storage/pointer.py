"""Following a job's `current.json`, so that the job's `out` can stand for its live run."""

from typing import Annotated

from pydantic import Field, ValidationError

from gramloom.schemas.errors import InputError
from gramloom.schemas.record import Record
from gramloom.storage.locations import Location

POINTER = "current.json"
_READS = 3


class _Pointer(Record):
    """The part of `current.json` that a reader needs. The path cannot lead out of the job's folder."""

    model: Annotated[str, Field(pattern=r"^runs/[^./][^/]*/model$")]


def live_run(root: Location) -> Location | None:
    """The folder of the run that is published in `root`. None if nothing is."""
    file = root / POINTER
    if not file.is_file():
        return None
    for _ in range(_READS):  # An object that is replaced in mid-read can come cut short.
        try:
            return (root / _Pointer.model_validate_json(file.read().to_pybytes()).model).parent
        except ValidationError:
            continue
    raise InputError(f"{file} is damaged or is not gramloom's; name a run's own folder instead")
