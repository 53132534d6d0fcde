"""The n-gram model of a dataset, under any smoothing, or of an ARPA file."""

import logging
from collections.abc import Callable, Iterable
from functools import wraps
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, to_numpy
from gramloom.language import smoothing
from gramloom.language.arpa_index import ArpaIndex
from gramloom.language.checked import DamagedIndexError
from gramloom.language.compatibility import require_fit
from gramloom.language.dataset_index import DatasetIndex
from gramloom.language.framing import Framed
from gramloom.language.logs import exp10
from gramloom.language.model import LanguageModel
from gramloom.language.sources import NgramSource, choose_tokenizer, find_ngrams
from gramloom.language.tuning import best_k, parse_settings, tuning_files
from gramloom.reading.inputs import Source
from gramloom.schemas.errors import InputError, SettingsError, system_errors
from gramloom.schemas.record import digest
from gramloom.schemas.settings.language import LanguageSettings
from gramloom.schemas.signatures import takes
from gramloom.schemas.tables import RESERVED, START, UNKNOWN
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
    """`index` has the orders that are in use."""

    def __init__(
        self, source: NgramSource, tokenizer: Tokenizer, settings: LanguageSettings
    ) -> None:
        self._source, self.settings = source, settings
        try:
            self._open(thorough=False)
        except DamagedIndexError as error:
            self._replace_index(error)
        if isinstance(source, Source):
            require_fit(self.index, tokenizer, source)
        self.order = self.index.order
        super().__init__(tokenizer, self.index.lexicon, self._indexed.index.order)

    @classmethod
    @takes(LanguageSettings)
    @system_errors()
    @one_version
    def load(cls, path: PathLike, **settings: "Unpack[LanguageKeywords]") -> "NgramModel":
        """Opens a dataset or an ARPA file."""
        chosen, source = parse_settings(settings), find_ngrams(path)
        if chosen.mix:
            raise SettingsError("a mix is not one n-gram model; open it with `language_model`")
        if isinstance(source, Source) and chosen.needs_counts:
            raise SettingsError(
                f"--smoothing {chosen.smoothing} needs a dataset: {source} has no counts"
            )
        model = cls(source, choose_tokenizer([source], chosen), chosen)
        if chosen.order and chosen.order > model.order:
            made = "is an ARPA file of" if isinstance(source, Source) else "was prepared to"
            raise SettingsError(f"--order {chosen.order}: the model {made} order {model.order}")
        if chosen.tune:
            model.tune_k(chosen)
        return model

    def fingerprint(self) -> str:
        how = [self.order, self.settings.smoothing, self.settings.k, self.settings.discount]
        return digest([self._indexed.fingerprint, self.tokenizer.fingerprint(), how])

    def tune_k(self, settings: LanguageSettings) -> None:
        """Takes the k that gives the unseen text of `settings.tune` its least perplexity."""
        counts = self.map_files(lambda _, text: self._longest_counts(text), *tuning_files(settings))
        k = best_k(counts, self.lexicon.size - 1)
        self.settings = self.settings.model_copy(update={"k": k})
        self._smooth = smoothing.choose_smoothing(self._counted, self.settings, self.order)
        log.info("tuned --k to %.4g", k)

    def count(self, ngram: Text) -> int:
        """How often it occurs in the corpus. Give a list to use `<s>` or `</s>`."""
        return int(self.count_batch([ngram])[0])

    def count_batch(self, ngrams: Iterable[Text], *, adjusted: bool = False) -> Array:
        """With `adjusted`, Kneser-Ney's counts: below the top order, of distinct left neighbours."""
        texts, prepared = as_texts(ngrams), self._counted.dataset.manifest.settings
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
        prepared = self._counted.dataset.manifest.settings
        if prepared.order < 2 or prepared.pruning(1):
            raise SettingsError("this needs a dataset of --order 2 or more, with no word pruned")
        bigrams = self._counted.counts(1, adjusted=True).total.whole()[0]
        return float(
            self.count_batch([[word] if word in RESERVED else word], adjusted=True)[0] / bigrams
        )

    @_mending
    def log10_probabilities(self, text: Framed) -> tuple[Array, Array]:
        if self._smooth is None:
            logs, orders = self.index.score(text.ids)
            return logs.take(text.predicted), orders.take(text.predicted)
        matches, wanted = self.index.matches(text.ids), text.predicted - 1
        logs = self._smooth(self._counted, matches, text.depths[1:])
        return logs.take(wanted), smoothing.matched_orders(matches).take(wanted)

    @_mending
    def distribution(self, history: Array) -> Array:
        if self._smooth is None:
            probabilities = self.index.distribution(history)
        else:
            matches = self.index.matches_after(history)
            logs = self._smooth(self._counted, matches, np.array([len(history)]))
            probabilities = exp10(logs)
        probabilities[START] = 0
        return probabilities

    @_mending
    def check_index(self) -> None:
        """Finds and mends all damage now, for a caller that reads `index` itself."""
        for level in self.index.levels:
            level.data.whole()

    @property
    def _counted(self) -> DatasetIndex:
        if not isinstance(self._indexed, DatasetIndex):
            raise InputError(f"{self._source} is an ARPA file, which has no counts")
        return self._indexed

    @_mending
    def _stored_counts(self, ids: Array, offsets: Array, adjusted: bool) -> Array:
        """Of each n-gram, whose ids lie between two neighbouring `offsets`."""
        lengths = np.diff(offsets)
        counts = np.zeros(len(lengths), np.int64)
        for order in np.unique(lengths).tolist():
            (chosen,) = np.nonzero(lengths == order)
            rows = self._indexed.index.rows(ids[offsets[chosen, None] + np.arange(order)])
            stored = self._counted.counts(order, adjusted=adjusted).count
            counts[chosen] = smoothing.stored_at(stored, rows)
        return counts

    @_mending
    def _longest_counts(self, text: Framed) -> Array:
        """Two rows: the count of each prediction's n-gram, and of its context."""
        found = smoothing.longest_counts(
            self._counted, self.index.matches(text.ids), text.depths[1:]
        )
        return np.take(found, text.predicted - 1, axis=1)

    @system_errors()
    def _replace_index(self, damage: DamagedIndexError) -> None:
        log.warning("%s", damage)
        self._open(thorough=True)

    def _open(self, *, thorough: bool) -> None:
        indexed: ArpaIndex | DatasetIndex
        if isinstance(self._source, Source):
            indexed = ArpaIndex(self._source, thorough=thorough)
        else:
            indexed = DatasetIndex(self._source, thorough=thorough)
        index, smooth = indexed.index.up_to(self.settings.order or indexed.index.order), None
        if isinstance(indexed, DatasetIndex):
            smooth = smoothing.choose_smoothing(indexed, self.settings, index.order)
        self._indexed, self.index, self._smooth = indexed, index, smooth
