"""Choosing the format, and writing its files whole or not at all."""

from pathlib import PurePosixPath

import pyarrow as pa

from gramloom.allocator import keeping_freed_memory
from gramloom.formats.printing import Pieces
from gramloom.formats.projector import projector_files
from gramloom.formats.word2vec import word2vec_file
from gramloom.reading.archives import is_packed_name
from gramloom.schemas.commands import ExportSettings
from gramloom.schemas.errors import SettingsError
from gramloom.storage.folders import open_dataset, open_model
from gramloom.storage.locations import Location, PathLike, create_together
from gramloom.threads import map_ahead

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}


def export(source: PathLike, out: Location, settings: ExportSettings) -> None:
    write_files(_files(source, out, settings), overwrite=settings.overwrite)


def write_files(files: dict[Location, Pieces], *, overwrite: bool) -> None:
    """Each file is compressed as its name says."""
    compressions = [_compression(file) for file in files]
    for file in files:
        file.require_vacant(overwrite=overwrite)
    with keeping_freed_memory(), create_together(list(files)) as streams:
        for pieces, raw, compression in zip(files.values(), streams, compressions, strict=True):
            with pa.output_stream(raw, compression) as stream:
                # On a thread of its own, since writing takes as long as making the pieces does.
                for _ in map_ahead(stream.write, pieces, threads=1):
                    pass


def _compression(file: Location) -> str | None:
    compression = _COMPRESSIONS.get(PurePosixPath(file.name).suffix.lower())
    if is_packed_name(file.name) and not compression:
        raise SettingsError(f"--out {file}: only .gz, .bz2 and .zst can be written")
    return compression


def _files(source: PathLike, out: Location, settings: ExportSettings) -> dict[Location, Pieces]:
    # These two formats need Numba, so the others do not wait for their imports.
    if settings.format == "arpa":
        from gramloom.formats.arpa import arpa_file

        return {out: arpa_file(open_dataset(source))}
    model = open_model(source)
    if settings.format == "fasttext":
        from gramloom.formats.fasttext import fasttext_file

        return {out: fasttext_file(model)}
    if settings.format == "projector":
        return {
            out / name: part for name, part in projector_files(model, settings.documents).items()
        }
    binary = settings.format == "word2vec-binary"
    return {out: word2vec_file(model, settings.documents, binary=binary)}
