"""Bengio's feed-forward language model: concatenated embeddings, a tanh layer, a softmax."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, embedding, linear

from gramloom.arrays import Array
from gramloom.sampling.histories import histories
from gramloom.sampling.triples import Sequences
from gramloom.schemas import tables
from gramloom.schemas.manifest import Shard
from gramloom.schemas.settings import TrainSettings
from gramloom.schemas.tables import FIRST_WORD, START, UNKNOWN
from gramloom.storage.locations import Location
from gramloom.trainer.corpus import TrainingCorpus
from gramloom.trainer.gpu.host import describe_device, limit_threads
from gramloom.trainer.matrices import require_memory, require_room
from gramloom.trainer.schedule import LossSums, ScheduledBlock
from gramloom.trainer.vectors import VectorWriter

_BATCH = 256
_SCORES_AT_A_TIME = 1 << 25
_DROPOUT = 0.1
_WEIGHT_DECAY = 0.1
_NEVER = -100.0  # The logit of `<s>`.


class NnlmLearner:
    """Every prediction of a block is made once, in shuffled batches, with AdamW."""

    empty_documents = 0

    def __init__(self, device_type: str, corpus: TrainingCorpus, settings: TrainSettings) -> None:
        self._device, self._corpus, self._settings = torch.device(device_type), corpus, settings
        limit_threads(settings.threads)
        self.device_name = describe_device(self._device)
        needed = (
            4 * 4 * corpus.rows * (settings.dim + settings.hidden)
        )  # With gradients and moments.
        require_memory(needed)
        if device_type == "cuda":
            require_room(
                needed, torch.cuda.mem_get_info()[0], "the GPU has free (try --device cpu)"
            )
        self._weights = [
            torch.tensor(w, dtype=torch.float32, device=self._device, requires_grad=True)
            for w in self._start()
        ]
        groups: list[dict[str, object]] = [
            {"params": self._weights[:3]},
            {"params": self._weights[3:], "weight_decay": 0},
        ]
        self._optimizer = torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)
        self._tensors = list(self._weights)
        for weight in self._weights:  # Made now, so that a checkpoint can fill them.
            moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
            self._optimizer.state[weight] = moments | {"step": torch.zeros((), device=self._device)}
            self._tensors += self._optimizer.state[weight].values()
        self._host: list[Array] = []

    def state(self) -> Sequence[Array]:
        self._host = [np.atleast_2d(tensor.detach().cpu().numpy()) for tensor in self._tensors]
        return self._host

    def start(self) -> None:
        for tensor, values in zip(self._tensors, self._host, strict=True):
            tensor.detach().copy_(torch.from_numpy(values).view_as(tensor).clone())

    def uses_stored_triples(self, epoch: int) -> bool:
        return False

    def learn(self, schedule: Iterable[ScheduledBlock]) -> Iterator[LossSums]:
        return map(self._learn, schedule)

    def held_out_loss(self, epoch: int) -> float | None:
        examples = self._examples(self._corpus.held_out)
        with torch.no_grad():
            losses = [float(self._loss(part, None)) for part in examples.split(self._chunk)]
        return sum(losses) / len(examples) if len(examples) else None

    def write(self, root: Location) -> list[Shard]:
        words, hidden, outputs, hidden_bias, output_bias = self.state()[:5]
        writer, labels = VectorWriter(root, self._settings), self._corpus.trained_words
        return [
            *writer.write(tables.EMBEDDINGS, words[FIRST_WORD:], [labels]),
            *writer.write(tables.weights("reserved"), words[:FIRST_WORD]),
            *writer.write(tables.weights("hidden"), np.hstack([hidden, hidden_bias.T])),
            *writer.write(tables.weights("outputs"), np.hstack([outputs, output_bias.T])),
        ]

    @property
    def _chunk(self) -> int:
        return max(1, _SCORES_AT_A_TIME // self._corpus.rows)

    def _start(self) -> list[Array]:
        """Three matrices and two biases. The output bias starts as the unigram model."""
        settings, corpus, totals = (
            self._settings,
            self._corpus,
            self._corpus.dataset.manifest.totals,
        )
        random, width = np.random.default_rng([settings.seed, 0]), settings.history * settings.dim
        counts = np.array(
            [totals.tokens - corpus.counts.sum() + 1, 1, totals.sentences, *corpus.counts]
        )
        bias = np.log(counts / counts.sum())
        bias[START] = _NEVER
        return [
            random.normal(0, 0.1, (corpus.rows, settings.dim)),
            random.normal(0, width**-0.5, (settings.hidden, width)),
            random.normal(0, 0.02, (corpus.rows, settings.hidden)),
            np.zeros(settings.hidden),
            bias,
        ]

    def _examples(self, sequences: Sequences, skipped: Array | None = None) -> Tensor:
        """[predictions, history + 1], with the predicted word last."""
        ids = histories(sequences, self._settings.history + 1).T
        if skipped is not None:
            ends = np.diff(sequences.after.offsets) == 0
            ids = ids[~np.repeat(skipped, np.diff(sequences.tokens.offsets) + ends)]
        return torch.tensor(
            np.where(ids < self._corpus.rows, ids, UNKNOWN), device=self._device
        ).long()

    def _learn(self, scheduled: ScheduledBlock) -> LossSums:
        sequences = self._corpus.sequences(scheduled.block)
        examples = self._examples(sequences, self._corpus.is_held_out(sequences.document))
        random = scheduled.generator_seed(self._settings.seed)
        generator = torch.Generator(self._device).manual_seed(random)
        examples = examples[torch.randperm(len(examples), generator=generator, device=self._device)]
        batches = (
            examples.tensor_split(max(1, round(len(examples) / _BATCH))) if len(examples) else ()
        )
        total = torch.zeros((), dtype=torch.float64, device=self._device)
        for batch, rate in zip(
            batches, np.linspace(*scheduled.rates, len(batches), endpoint=False), strict=True
        ):
            self._optimizer.zero_grad()
            for part in batch.split(self._chunk):
                loss = self._loss(part, generator)
                (loss / len(batch)).backward()
                total += loss.detach()
            for group in self._optimizer.param_groups:
                group["lr"] = float(rate)
            self._optimizer.step()
        return LossSums(float(total), len(examples), triples=0, blocks=1)

    def _loss(self, examples: Tensor, dropping: torch.Generator | None) -> Tensor:
        words, hidden, outputs, hidden_bias, output_bias = self._weights
        inputs = _dropout(embedding(examples[:, :-1], words).flatten(1), dropping)
        units = _dropout(linear(inputs, hidden, hidden_bias).tanh(), dropping)
        return cross_entropy(linear(units, outputs, output_bias), examples[:, -1], reduction="sum")


def _dropout(values: Tensor, generator: torch.Generator | None) -> Tensor:
    """With a generator of the block's own, so that a resumed run drops the same units."""
    if generator is None:
        return values
    return (
        values
        * torch.empty_like(values).bernoulli_(1 - _DROPOUT, generator=generator)
        / (1 - _DROPOUT)
    )
