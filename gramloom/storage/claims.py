"""`_gramloom/claim.json`: which run an unfinished folder, and the work kept in it, belong to."""

import logging
from typing import Any, TypeVar, cast

from pydantic import ValidationError

from gramloom.schemas.manifest import Recipe
from gramloom.schemas.record import Record, digest
from gramloom.schemas.recorded import Recorded, first_defaults
from gramloom.schemas.settings import Settings
from gramloom.storage.locations import Location
from gramloom.storage.replacement import WORK

log = logging.getLogger(__name__)

S = TypeVar("S", bound=Settings)


class Claim(Record):
    """`recipe` is a digest. `scratch` has no credentials or options, which are never stored."""

    kind: str
    recipe: str
    replacing: bool
    scratch: str
    scratch_has_options: bool = True
    settings: dict[str, Any] | None = None  # Release 0.1 stored only the digest.
    given: tuple[str, ...] = ()


def claim_file(root: Location) -> Location:
    return root / WORK / "claim.json"


def read_claim(root: Location) -> Claim | None:
    """None also if it is damaged, as by a power cut: then no kept work can be vouched for."""
    try:
        return Claim.model_validate_json(claim_file(root).read().to_pybytes())
    except (FileNotFoundError, ValidationError):
        return None


def scratch_for(root: Location, chosen: Location | None) -> Location:
    """Several outputs may share the user's scratch folder, so each gets a folder of its own in it."""
    return chosen / _scratch_name(root) if chosen else root / WORK / "scratch"


def delete_scratch(root: Location, claim: Claim | None, current: Location | None = None) -> None:
    """Deletes the folder that `claim` made under `--scratch`. `current` is this run's scratch."""
    # In a copy of an output, the claim names the original's folder, which is not ours to delete.
    if claim is None or not claim.scratch.endswith(f"/{_scratch_name(root)}"):
        return
    try:
        if folder := _reach(claim, [current or root, root]):
            folder.delete()
            return
    except OSError as error:
        log.warning("%s", error)
    log.warning("%s is no longer needed, but could not be deleted from here", claim.scratch)


def settings_to_resume(root: Location, settings: S, wanted: Recipe) -> S:
    """`settings`, with the defaults of the release that began this same command in `root`."""
    claim = read_claim(root)
    if claim is None or claim.recipe == wanted.digest():
        return settings
    given = {name: getattr(settings, name) for name in settings.model_fields_set}
    if claim.settings is None:
        then = Recorded(first_defaults(given), ())
    else:
        then = Recorded(claim.settings, claim.given)
        if then.conflicts(wanted.settings):
            return settings
    try:
        resumed = Recorded({**then.values, **given}, ()).as_settings(type(settings))
    except ValidationError:
        return settings
    if wanted._replace(settings=Recorded.of(resumed)).digest() != claim.recipe:
        return settings
    return cast(S, type(settings).model_construct(set(given), **dict(resumed)))


def _scratch_name(root: Location) -> str:
    return f"gramloom-{digest(str(root))[:16]}"


def _reach(claim: Claim, known: list[Location]) -> Location | None:
    """An address whose options were not stored is reached with those of another in its bucket."""
    scheme, _, path = claim.scratch.rpartition("://")
    if not scheme or not claim.scratch_has_options:
        return Location.of(claim.scratch)
    bucket = f"{scheme}://{path.partition('/')[0]}/"
    return next((each.at(path) for each in known if str(each).startswith(bucket)), None)
