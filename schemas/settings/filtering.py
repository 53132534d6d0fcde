"""Which records `filter` ranks, and which of them it keeps."""

from pydantic import Field, field_validator

from gramloom.schemas.settings.base import FilePath, Settings
from gramloom.schemas.settings.language import LanguageSettings
from gramloom.schemas.settings.reading import CorpusSettings


class RankSettings(Settings):
    """What is left out of the ranking, because a low perplexity would say nothing good of it."""

    min_words: int = Field(2, ge=1, le=10**6, description="A record of fewer words is not ranked.")
    max_repetition: float = Field(
        0.3,
        ge=0,
        le=1,
        description="A record is looping, and is not ranked, if more than this share of its tokens "
        "copy an earlier passage of it.",
    )
    max_unknown: float = Field(
        0.5,
        ge=0,
        le=1,
        description="A record is not ranked if the model does not know more than this share of its "
        "tokens.",
    )


class ChoiceSettings(RankSettings, CorpusSettings):
    """What a filtered corpus records. Its models are recorded by their fingerprints."""

    keep: float | None = Field(
        None, gt=0, description="Keep this share of all the records, the best first: 0.25."
    )
    max_perplexity: float | None = Field(
        None, gt=0, le=1e38, description="Keep only records of at most this perplexity."
    )

    min_order_gain: float = Field(
        1.6,
        ge=0,
        description="`--keep` takes a record last, as scrambled, if its order makes each token less "
        "than this many times as likely as it is with no context. 0 goes by perplexity alone.",
    )

    @field_validator("keep")
    @classmethod
    def _is_a_share(cls, keep: float | None) -> float | None:
        if keep is not None and keep > 1:
            raise ValueError("it is a share, of at most 1: write 0.25 for a quarter")
        return keep

    @property
    def only_annotates(self) -> bool:
        return self.keep is None and self.max_perplexity is None


class ScoreSettings(RankSettings, CorpusSettings, LanguageSettings):
    """How records get their scores."""

    against: FilePath = Field(
        None,
        description="A model of general text. Records are then ranked by how much likelier the "
        "first model finds them, as by Moore and Lewis.",
    )


class FilterSettings(ScoreSettings, ChoiceSettings):
    """All that `filter` takes."""

    overwrite: bool = Field(
        False, description="Replace an output that was made from other inputs, models or settings."
    )
    workers: int | None = Field(
        None, ge=1, le=1024, description="Local workers. Default: every core."
    )
    scratch: FilePath = Field(
        None,
        description="A folder for temporary files, which every worker can reach. Default: in `--out`.",
    )
