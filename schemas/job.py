"""What a job file holds beside the settings of `prepare` and `train`."""

import re
from typing import Any, Self

from pydantic import Field, model_validator

from gramloom.schemas.commands import LoadSettings
from gramloom.schemas.settings import Settings

DATE_FIELD = re.compile(r"(?<!\$)\{date(?::(?P<format>[^{}]*))?\}")
"""`{date}` or `{date:%Y/%m/%d}` in an input. `${date}` is a variable of the environment."""

_TIME_OF_DAY = re.compile(r"%[-_0]?[HIklMSfpTRXrsc]")


class Gates(Settings):
    """How far a run may be from the last good one. Changes are shares of the earlier value."""

    max_token_drop: float = Field(0.25, ge=0)
    max_token_growth: float = Field(0.75, ge=0)
    max_bad_record_rate_rise: float = Field(0.01, ge=0, description="Absolute.")
    max_vocabulary_churn: float = Field(
        0.1, ge=0, description="Common words that lost their vector."
    )
    max_held_out_loss_rise: float = Field(0.1, ge=0)
    min_neighbour_overlap: float = Field(0.3, ge=0, le=1)
    min_lead_over_counts: float = Field(
        0, ge=-1, description="In hit rate, as a share of co-occurrence counts' and best-sellers'."
    )
    max_association_drop: float = Field(
        0.5, ge=0, description="In the last good model's lead over chance, on new groups."
    )
    allow_repeated_input: bool = Field(
        False, description="Publish a run whose input is the same as an earlier run's."
    )
    max_idle_days: int = Field(
        7, ge=0, description="Days at the end of the window that may bring no new file."
    )
    canaries: tuple[tuple[str, str], ...] = Field(
        (), description="Pairs that must stay neighbours."
    )
    canary_rank: int = Field(20, ge=1)
    evaluation_files: tuple[str, ...] = ()
    max_evaluation_drop: float = Field(0.05, ge=0, description="Absolute.")
    min_evaluation_score: float = Field(-1, ge=-1, le=1)


class Target(LoadSettings):
    url: str = Field(repr=False)


class TopLevel(Settings):
    inputs: tuple[str, ...] = Field(min_length=1)
    window_days: int = Field(1, ge=1, le=36_600, description="How many days `{date}` stands for.")
    out: str
    beam_options: tuple[str, ...] = ()
    warm_start: bool = True
    keep: int | None = Field(None, ge=1, description="Runs to keep, up to the current one.")
    prepare: dict[str, Any] = Field(default_factory=dict)
    train: dict[str, Any] = Field(default_factory=dict)
    gates: dict[str, Any] = Field(default_factory=dict)
    warehouses: tuple[dict[str, Any], ...] = ()

    @property
    def dated_inputs(self) -> list[str]:
        return [each for each in self.inputs if DATE_FIELD.search(each)]

    @model_validator(mode="after")
    def _the_window_is_of_days(self) -> Self:
        if "window_days" in self.model_fields_set and not self.dated_inputs:
            raise ValueError("window_days needs an input with a {date}, such as orders/{date}.csv")
        for field in (found for each in self.inputs for found in DATE_FIELD.finditer(each)):
            if _TIME_OF_DAY.search(field[0]):  # It would read only the files of midnight.
                raise ValueError(f"{field[0]} is a whole day; write * in place of the time of day")
        return self
