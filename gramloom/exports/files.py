"""Choosing the format, and writing the file whole or not at all."""

from gramloom.exports.word2vec import word2vec_file
from gramloom.schemas.errors import SettingsError
from gramloom.schemas.folders import open_dataset, open_model
from gramloom.schemas.settings import ExportSettings
from gramloom.schemas.storage import Location, PathLike


def export(source: PathLike, out: Location, settings: ExportSettings) -> None:
    if settings.format == "arpa":
        from gramloom.exports.arpa import arpa_file  # The only format that needs Numba.

        pieces = arpa_file(open_dataset(source))
    else:
        pieces = word2vec_file(open_model(source), binary=settings.format == "word2vec-binary")
    if out.exists() and not out.is_file():
        raise SettingsError(f"{out} is not a regular file; --out takes the name of a file")
    if out.exists() and not settings.overwrite:
        raise SettingsError(f"{out} already exists; pass --overwrite to replace it")
    with out.create() as file:
        for piece in pieces:
            file.write(piece)
