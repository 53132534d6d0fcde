"""Choosing the Beam runner and its options."""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.runners.portability.fn_api_runner import fn_runner

from gramloom.schemas.errors import SettingsError

# It warns that `in_memory` workers do not run side by side. Ours do: they release the GIL.
logging.getLogger(fn_runner.__name__).addFilter(
    lambda record: "direct_num_workers" not in str(record.msg)
)


@dataclass(frozen=True)
class Runner:
    flags: tuple[str, ...]
    workers: int

    @classmethod
    def of(cls, flags: Sequence[str], workers: int) -> "Runner":
        _refuse_unknown(flags)
        name = PipelineOptions(list(flags)).view_as(StandardOptions).runner or "DirectRunner"
        if name.lower().removesuffix("runner") != "direct":
            raise SettingsError(f"--runner {name}: only the DirectRunner is supported")
        return cls(tuple(flags), workers)

    @property
    def is_local(self) -> bool:
        return True

    def pipeline(self) -> beam.Pipeline:
        # Beam's own DirectRunner downloads a binary, and its other modes listen on every interface.
        options = PipelineOptions(
            list(self.flags),
            direct_num_workers=self.workers,
            direct_running_mode="in_memory",
            pipeline_type_check=False,
        )
        return beam.Pipeline(fn_runner.FnApiRunner(), options)


def _refuse_unknown(flags: Sequence[str]) -> None:
    """Beam ignores a flag that it does not know, which would hide a misspelt setting."""
    if not flags:
        return
    from apache_beam.options.pipeline_options import _BeamArgumentParser

    parser = _BeamArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for group in {str(group): group for group in PipelineOptions.__subclasses__()}.values():
        group._add_argparse_args(parser)
    try:
        unknown = parser.parse_known_args(flags)[1]
    except argparse.ArgumentError as error:
        raise SettingsError(f"bad Beam option: {error}") from None
    if unknown:
        raise SettingsError(f"{unknown[0]} is neither a gramloom setting nor a Beam option")
