"""How tokens become a dataset."""

from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    model_validator,
)

from gramloom.schemas.settings.base import FilePath, SharedSettings, listed
from gramloom.schemas.settings.events import EventSettings
from gramloom.schemas.settings.tokenizing import MAX_ORDER, TokenizeSettings

EVENT_DEFAULTS = {
    "tokenizer": "whitespace",
    "order": 1,
    "min_count": 1,
    "negatives": 5,
    "sample": 0.0,
    "draws": 0,
}
"""These take the place of the usual defaults where the tokens are items."""

_FOR_WORDS = ("keep_case", "user_dict", "split_sentences", "phrases")


class PrepareSettings(EventSettings, TokenizeSettings, SharedSettings):
    """How text or events become a dataset."""

    phrases: int = Field(
        0, ge=0, le=4, description="Passes that join collocations, as in `new_york`."
    )
    phrase_score: Literal["mikolov", "npmi"] = Field("mikolov", description="How pairs are scored.")
    phrase_threshold: float | None = Field(
        None, description="The score that a phrase must exceed. Default: 100, or 0.5 for `npmi`."
    )
    order: int = Field(
        3, ge=1, le=MAX_ORDER, description="Longest n-gram. 1 skips the n-gram work."
    )
    prune: Annotated[tuple[NonNegativeInt, ...], BeforeValidator(listed)] = Field(
        (),
        description="Drop n-grams seen at most this often, by order: `0,0,1` drops those of "
        "order 3 and up that were seen once.",
    )
    max_vocab: int = Field(
        10_000_000,
        ge=2,
        le=2**27,
        description="Words to keep, commonest first. The rest become the unknown word.",
    )
    min_count: int = Field(5, ge=1, description="Words seen fewer times get no vector.")
    window: int = Field(5, ge=1, le=100, description="Most context words on each side.")
    negatives: int = Field(5, ge=1, le=100, description="Noise words per centre word.")
    noise_exponent: float = Field(
        0.75, ge=-2, le=2, description="Noise words are drawn by count to this power."
    )
    sample: Annotated[float, Field(ge=0, le=1)] | Literal["auto"] = Field(
        "auto",
        description="Subsampling threshold; 0 keeps every token. "
        "`auto` is 1e-4, raised where that would keep under 40% of the tokens.",
    )
    subsample_rule: Literal["paper", "word2vec"] = Field(
        "paper", description="Keep `sqrt(t/f)` of a word, or `sqrt(t/f) + t/f` as gensim does."
    )
    draws: int = Field(
        1,
        ge=0,
        le=100,
        description="Epochs of triples to store. The trainer draws the other epochs itself.",
    )
    workers: int | None = Field(
        None, ge=1, le=1024, exclude=True, description="Local workers. Default: every core."
    )
    scratch: FilePath = Field(
        None,
        exclude=True,
        description="A folder for temporary files, which every worker can reach. Default: in `--out`.",
    )
    exchange: Literal["auto", "scratch", "inline"] = Field(
        "auto",
        exclude=True,
        description="Whether bulk data moves through scratch files or the runner's own shuffle.",
    )

    @property
    def largest_split(self) -> int:
        """Memory goes by a split's tokens times the order. The usual size suits 6-grams of words."""
        per_byte = max(self.order, 6) / self.bytes_per_token
        return round(super().largest_split * (6 / 5) / per_byte)

    def pruning(self, order: int) -> int:
        """N-grams of this order are dropped if they were seen at most this often."""
        return self.prune[:order][-1] if self.prune else 0

    @model_validator(mode="after")
    def _suit_events(self) -> Self:
        if not self.events:
            return self
        for name in EVENT_DEFAULTS.keys() - self.model_fields_set:
            self.__dict__[name] = EVENT_DEFAULTS[name]  # Assigning would record it as given.
        for_words = [name for name in _FOR_WORDS if getattr(self, name)]
        if for_words or self.tokenizer != "whitespace":
            flag = for_words[0].replace("_", "-") if for_words else "tokenizer"
            raise ValueError(f"--{flag} is for words, and the ids of items stay as they are")
        if self.baskets and self.order > 1:
            raise ValueError("--baskets have no order, and so no n-grams; leave out --order")
        return self

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if len(self.prune) > self.order or list(self.prune) != sorted(self.prune):
            raise ValueError(
                f"--prune takes at most {self.order} thresholds, and they must not fall"
            )
        if self.phrases and self.has_subword_units:
            raise ValueError(
                "--phrases joins words, so it cannot go with --tokenizer characters or a "
                "tokenizer file"
            )
        if self.phrase_score == "npmi" and not -1 <= (self.phrase_threshold or 0) < 1:
            raise ValueError(
                "--phrase-threshold must be from -1 to under 1 for --phrase-score npmi"
            )
        return self
