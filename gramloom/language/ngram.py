"""The n-gram model of a dataset, under any smoothing."""

import logging
from collections.abc import Callable, Iterable
from functools import wraps
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, to_numpy
from gramloom.language import smoothing
from gramloom.language.checked import DamagedIndexError
from gramloom.language.framing import Framed
from gramloom.language.index import open_index
from gramloom.language.model import LanguageModel
from gramloom.language.search import Match, walk
from gramloom.language.tuning import best_k, parse_settings, tuning_files
from gramloom.schemas.errors import InputError, SettingsError, system_errors
from gramloom.schemas.record import digest
from gramloom.schemas.settings.language import LanguageSettings
from gramloom.schemas.signatures import takes
from gramloom.schemas.tables import RESERVED, START, UNKNOWN
from gramloom.storage.folders import Dataset, open_dataset
from gramloom.storage.locations import PathLike
from gramloom.storage.snapshots import one_version
from gramloom.text.texts import Text, as_texts
from gramloom.text.tokenizer import Tokenizer
from gramloom.text.words import Words

if TYPE_CHECKING:
    from gramloom.schemas.keywords import LanguageKeywords

log = logging.getLogger(__name__)

P = ParamSpec("P")
R = TypeVar("R")


def _mending(
    lookup: Callable[Concatenate["NgramModel", P], R],
) -> Callable[Concatenate["NgramModel", P], R]:
    """For each method that reads the index: if it meets damage, it starts again on a rebuilt one."""

    @wraps(lookup)
    def mending(model: "NgramModel", /, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return lookup(model, *args, **kwargs)
        except DamagedIndexError as error:
            model._replace_index(error)
            return lookup(model, *args, **kwargs)

    return mending


class NgramModel(LanguageModel):
    def __init__(self, dataset: Dataset, settings: LanguageSettings) -> None:
        self._dataset, self._manifest = dataset, dataset.manifest
        self._index = open_index(dataset)
        super().__init__(
            Tokenizer.of(dataset), self._index.lexicon, dataset.manifest.settings.order
        )
        self.order = settings.order or dataset.manifest.settings.order
        self._use(settings)

    @classmethod
    @takes(LanguageSettings)
    @system_errors()
    @one_version
    def load(cls, path: PathLike, **settings: "Unpack[LanguageKeywords]") -> "NgramModel":
        """Opens a dataset. Takes `smoothing`, `order`, `k`, `discount`, and `tune`."""
        chosen = parse_settings(settings)
        if chosen.mix:
            raise SettingsError("--mix is for an nnlm")
        model = cls(open_dataset(path), chosen)
        if chosen.tune:
            model.tune_k(chosen)
        return model

    def fingerprint(self) -> str:
        how = [self.order, self.settings.smoothing, self.settings.k, self.settings.discount]
        return digest([self._manifest.fingerprint(), self.tokenizer.spec.model_dump(), how])

    def tune_k(self, settings: LanguageSettings) -> None:
        """Takes the k that gives the unseen text of `settings.tune` its least perplexity."""
        counts = self.map_files(lambda _, text: self._longest_counts(text), *tuning_files(settings))
        k = best_k(counts, len(self.lexicon.tokens) - 1)
        self._use(self.settings.model_copy(update={"k": k}))
        log.info("tuned --k to %.4g", self.settings.k)

    def count(self, ngram: Text) -> int:
        """How often it occurs in the corpus. Give a list to use `<s>` or `</s>`."""
        return int(self.count_batch([ngram])[0])

    def count_batch(self, ngrams: Iterable[Text], *, adjusted: bool = False) -> Array:
        """With `adjusted`, Kneser-Ney's counts: below the top order, of distinct left neighbours."""
        texts, prepared = as_texts(ngrams), self._manifest.settings
        if pa.types.is_list(texts.type):
            offsets, words = Words.of(texts)
        else:
            tokens = self.tokenizer.encode(texts)
            if tokens.dropped.marker_tokens:
                raise InputError("to count `<s>` or `</s>`, give the n-gram as a list of tokens")
            offsets, words = tokens.offsets, tokens.dictionary.take(tokens.ids)
        lengths = np.diff(offsets)
        if not ((lengths >= 1) & (lengths <= prepared.order)).all():
            raise InputError(f"this dataset counts n-grams of 1 to {prepared.order} tokens")
        ids = self.lexicon.ids(words)
        absent = (ids == UNKNOWN) & ~to_numpy(pc.equal(words, RESERVED[UNKNOWN]))
        counts = self._stored_counts(ids, offsets, adjusted)
        counts[np.logical_or.reduceat(absent, offsets[:-1])] = 0
        if limit := max(map(prepared.pruning, np.unique(lengths[counts == 0])), default=0):
            raise InputError(f"an n-gram was seen at most {limit} times; --prune dropped its count")
        return counts

    @_mending
    def continuation_probability(self, word: str) -> float:
        """The share of all distinct bigrams that end in `word`."""
        if self._manifest.settings.order < 2 or self._manifest.settings.pruning(1):
            raise SettingsError("this needs a dataset of --order 2 or more, with no word pruned")
        bigrams = self._index.levels[0].adjusted.whole().sum(dtype=np.int64)
        return float(
            self.count_batch([[word] if word in RESERVED else word], adjusted=True)[0] / bigrams
        )

    @_mending
    def log10_probabilities(self, text: Framed) -> tuple[Array, Array]:
        matches, wanted = self._matches(text), text.predicted - 1
        logs, orders = self._smooth(matches, text.depths[1:]), smoothing.matched_orders(matches)
        return logs.take(wanted), orders.take(wanted)

    @_mending
    def distribution(self, history: Array) -> Array:
        levels = self._index.levels[: self.order]
        recent = history[max(0, len(history) - self.order + 1) :]
        everything = np.arange(len(self.lexicon.tokens))
        matches = [Match(everything[:1], everything)]
        for shorter, level, found in zip(levels, levels[1:], walk(levels, recent), strict=False):
            context = found[-1:] if len(found) else np.full(1, -1)
            rows = np.full(len(everything), -1)
            if context[0] >= 0:
                span = shorter.followers.take(context)
                start, stop = span[0]
                words = level.word.sound_in(span)[start:stop]
                rows[words] = np.arange(start, stop)
            matches.append(Match(context, rows))
        probabilities: Array = np.exp(self._smooth(matches, np.array([len(history)])) * np.log(10))
        probabilities[START] = 0
        return probabilities

    @_mending
    def _stored_counts(self, ids: Array, offsets: Array, adjusted: bool) -> Array:
        """Of each n-gram, whose ids lie between two neighbouring `offsets`."""
        levels, lengths = self._index.levels, np.diff(offsets)
        counts, rows = np.zeros(len(lengths), np.int64), walk(levels, ids)
        for order, level in enumerate(levels, 1):
            (chosen,) = np.nonzero(lengths == order)
            row = rows[order - 1][offsets[chosen + 1] - 1]
            values = level.adjusted if adjusted and order < len(levels) else level.raw
            counts[chosen[row >= 0]] = values.take(row[row >= 0])
        return counts

    @_mending
    def _longest_counts(self, text: Framed) -> Array:
        """Two rows: the count of each prediction's n-gram, and of its context."""
        found = smoothing.longest_counts(self._index, self._matches(text), text.depths[1:])
        return np.take(found, text.predicted - 1, axis=1)

    @system_errors()
    def _replace_index(self, damage: DamagedIndexError) -> None:
        log.warning("%s", damage)
        self._index = open_index(self._dataset, thorough=True)
        self._use(self.settings)

    def _use(self, settings: LanguageSettings) -> None:
        self.settings = settings
        self._smooth = smoothing.choose_smoothing(self._index, self._manifest, settings, self.order)

    def _matches(self, text: Framed) -> list[Match]:
        """For every position but the first. Picking out the predictions is cheaper afterwards."""
        rows = walk(self._index.levels[: self.order], text.ids)
        contexts = [rows[0][:1], *(found[:-1] for found in rows[:-1])]
        return [Match(context, found[1:]) for context, found in zip(contexts, rows, strict=True)]
