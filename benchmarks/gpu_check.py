"""On a GPU host, with no Beam and no network: checks the kernel, trains, and prints the figures."""

import argparse
import itertools
import re
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
import triton
from torch import nn
from torch.nn.functional import logsigmoid

import gramloom
from benchmarks import measure as m
from gramloom.sampling.triples import Sequences
from gramloom.schemas import tables
from gramloom.schemas.manifest import MANIFEST, by_table
from gramloom.schemas.settings import TrainSettings
from gramloom.storage.folders import Dataset, open_dataset
from gramloom.storage.locations import Location
from gramloom.storage.shards import check_shard, read_block, shard_number, write_shard
from gramloom.threads import available_cores
from gramloom.trainer import embedding
from gramloom.trainer.corpus import TrainingCorpus
from gramloom.trainer.gpu.check import TOLERANCE, kernel_errors, require_same_draw
from gramloom.trainer.gpu.device import TorchDevice
from gramloom.trainer.gpu.feed import DrawingFeed
from gramloom.trainer.gpu.stream import Stream
from gramloom.trainer.gpu.tiles import Tiles
from gramloom.trainer.objective import Objective
from gramloom.trainer.schedule import epoch_schedule
from gramloom.trainer.usage import Usage

PLAIN_BATCH = 1 << 16
SCORED = [{"model": "skipgram"}, {"model": "cbow"}, {"loss": "hierarchical"}, {"subwords": "3-6"}]
TIMED = [*SCORED, {"dim": 300}]
CHECKED = [*TIMED, {"model": "pv-dm"}, {"model": "pv-dbow"}, {"dim": 50}]


def seconds(work: Callable[[], object]) -> float:
    """The best of three, with the device drained on both sides."""
    drain = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    times = []
    for _ in range(3):
        drain()
        start = time.perf_counter()
        work()
        drain()
        times.append(time.perf_counter() - start)
    return min(times)


def set_up(
    device_type: str, corpus: TrainingCorpus, **given: object
) -> tuple[TorchDevice, Stream, Tiles]:
    """A device with random weights, and its first batch."""
    settings = TrainSettings.parse({"epochs": 5} | given)
    with mock.patch.object(embedding, "open_device", TorchDevice):
        device = embedding.EmbeddingLearner(device_type, corpus, settings, None).device
    if device_type == "cuda" and not device.fused:
        sys.exit("the kernels cannot be used on this GPU")
    for rows in (device.inputs, device.outputs):
        rows.values.normal_(0, 0.1)
    _, stream = next(device.feed.batches(epoch_schedule(corpus.blocks, 0, settings)))
    return device, stream, device.tiler.cut(stream, torch.Generator(device_type).manual_seed(0))


def check_kernel(device_type: str, corpus: TrainingCorpus, tiles_checked: int) -> None:
    m.heading("Settings", "Relative error: loss", "inputs", "outputs")
    for settings in CHECKED:
        device, _, tiles = set_up(device_type, corpus, **{"dim": 128} | settings)
        errors = kernel_errors(tiles.part(slice(tiles_checked)), device.inputs, device.in_flight)
        m.row(" ".join(flags(settings)), *(f"{error:.1e}" for error in errors))
        if not all(error < TOLERANCE for error in errors):
            sys.exit("the kernel disagrees with the oracle")


def check_draws(device_type: str, corpus: TrainingCorpus, stored: Dataset) -> None:
    schedule = epoch_schedule(corpus.blocks, 0, TrainSettings(epochs=5))
    feeds = (
        DrawingFeed(each, torch.device(device_type), None, room=0)
        for each in (corpus, TrainingCorpus(stored))
    )
    drawn, read = (next(feed.batches(schedule))[1] for feed in feeds)
    require_same_draw(drawn, read)
    print(f"\nThe device draws the host's {len(drawn.center):,} words and windows")


def flags(settings: dict[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in settings.items()]


def plain_pytorch(stream: Stream, rows: int, dim: int, negatives: int) -> Callable[[], None]:
    """Skip-gram as one would write it: ready-made pairs, sparse gradients, large batches."""
    device = stream.center.device
    index = torch.arange(len(stream.center), device=device)
    reach = int(stream.left.max())
    pairs = torch.cat(
        [
            torch.stack([index + sign * step, index], 1)[side >= step]
            for sign, side in ((-1, stream.left), (1, stream.right))
            for step in range(1, reach + 1)
        ]
    )
    pairs = stream.center[pairs[torch.randperm(len(pairs), device=device)]].long()
    words, contexts = (nn.Embedding(rows, dim, sparse=True, device=device) for _ in range(2))
    optimizer = torch.optim.SGD([words.weight, contexts.weight], lr=1.0)

    def epoch() -> None:
        for batch in pairs.split(PLAIN_BATCH):
            noise = stream.negative[
                torch.randint(len(index), (len(batch), negatives), device=device)
            ]
            targets = contexts(torch.cat([batch[:, 1:], noise.long()], 1))
            scores = torch.bmm(targets, words(batch[:, 0])[:, :, None])[..., 0]
            loss = -(logsigmoid(scores[:, 0]) + logsigmoid(-scores[:, 1:]).sum(1)).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return epoch


def with_stored_triples(corpus: TrainingCorpus, root: Location) -> Dataset:
    """A copy of the dataset with one stored draw, so that only sequences need be brought here."""
    dataset, shards = corpus.dataset, []
    for table in (tables.VOCABULARY, tables.SEQUENCES, tables.HELD_OUT):
        for shard in dataset.shards(table):
            (root / shard.path).write(check_shard(dataset.location, shard))
            shards.append(shard)
    for number, shard in enumerate(dataset.shards(tables.SEQUENCES)):
        groups = (read_block(dataset.location, shard, n, None) for n in range(shard.blocks))
        drawn = (corpus.sampler.draw(Sequences.of(group), 0).to_arrow(0) for group in groups)
        shards.append(write_shard(root, tables.TRIPLES, f"draw-00-{shard_number(number)}", drawn))
    settings = dataset.manifest.settings_values | {"draws": 1}
    manifest = dataset.manifest.model_copy(
        update={"settings_values": settings, "tables": by_table(shards)}
    )
    (root / MANIFEST).write(manifest.model_dump_json().encode())
    return open_dataset(root)


def speeds(device_type: str, stored: Dataset, settings: dict[str, object], work: Path) -> None:
    """Epochs are as a whole command reports them, once Triton has compiled its kernels."""
    corpus = TrainingCorpus(stored)
    tokens = stored.manifest.totals.tokens
    device, stream, tiles = set_up(device_type, corpus, **settings)
    alone = seconds(lambda: device.steps(device.inputs, device.outputs, tiles, (0.01, 0.01)))
    gramloom.train(stored, work / "warm", device=device_type, epochs=2, overwrite=True, **settings)
    command = (
        "train",
        stored.location,
        f"--device={device_type}",
        m.PEERS_EPOCHS,
        "--json",
        *flags(settings),
    )
    whole = m.gramloom(*command, out=work / "model")
    first, _, *drawn = whole.json()["model"]["epochs"]
    alone *= first["triples"] / len(stream.center)
    times = alone, np.median([epoch["seconds"] for epoch in drawn]), first["seconds"]
    rates = (f"{tokens / each / 1e6:,.0f}M" for each in times)
    m.row(" ".join(flags(settings)), *rates, f"{whole.seconds:.1f}")


def peers(
    device_type: str, corpus: TrainingCorpus, options: argparse.Namespace, work: Path
) -> None:
    """Skip-gram at dimension 128."""
    dataset, files = corpus.dataset, m.files_in(options.eval)
    tokens, drawing = dataset.manifest.totals.tokens, dataset.manifest.settings
    m.heading("Peer, steps alone", "Corpus tokens/s", *(file.stem for file in files))
    _, stream, _ = set_up(device_type, corpus)
    share = (
        len(stream.center)
        / Usage.of(corpus, Objective.of(TrainSettings(), corpus.counts)).centers.sum()
    )
    took = seconds(plain_pytorch(stream, corpus.rows, 128, drawing.negatives))
    m.row("plain PyTorch", f"{share * tokens / took / 1e6:.0f}M")
    if not options.full_w2v:
        return
    spellings = dataset.read(tables.VOCABULARY)["token"].combine_chunks()
    ids = dataset.read(tables.SEQUENCES)["tokens"].combine_chunks()
    lines = pc.binary_join(pa.ListArray.from_arrays(ids.offsets, spellings.take(ids.values)), " ")
    (work / "text").write_text("\n".join(lines.to_pylist()) + "\n")
    # Its window is fixed, so half of ours gives as many pairs.
    same = f"-size 128 -window {(drawing.window + 1) // 2} -negative {drawing.negatives} "
    same += f"-sample {dataset.manifest.sample} -epoch 5 -threads {available_cores()} -debug 0"
    command = [*shlex.split(options.full_w2v), *same.split(), "-train", work / "text"]
    report = m.measure(*command, "-binary", 1, "-output", work / "vectors.bin").output
    took = float(re.search(r"Overall time: (\S+)", report)[1]) / 5
    scores = (f"{score:.3f}" for score in m.scores(work / "vectors.bin", files))
    m.row("FULL-W2V", f"{tokens / took / 1e6:.0f}M", *scores)


def quality(device_type: str, dataset: Dataset, options: argparse.Namespace, work: Path) -> None:
    files = m.files_in(options.eval)
    m.heading(f"Mean of {options.seeds} seeds", "Device", *(file.stem for file in files))
    for settings, device in itertools.product(SCORED, dict.fromkeys((device_type, "cpu"))):
        scores, chosen = [], {"dim": 128, "epochs": 5, "overwrite": True} | settings
        for seed in range(1, options.seeds + 1):
            model = gramloom.train(dataset, work / "scored", device=device, seed=seed, **chosen)
            scores.append(m.scores(model, files))
        means = (f"{mean:.3f}" for mean in np.mean(scores, axis=0))
        m.row(" ".join(flags(settings)), model.manifest.device, *means)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="prepared with --order 1 --draws 0")
    parser.add_argument("--eval", type=Path, help="a folder of word-pair and analogy files")
    parser.add_argument("--seeds", type=int, default=3, help="0 skips the scores")
    parser.add_argument("--full-w2v", help="the program FULL-W2V, with any flags of its own")
    parser.add_argument("--rehearse", action="store_true", help="no GPU; needs TRITON_INTERPRET=1")
    options = parser.parse_args()
    if not (options.rehearse or torch.cuda.is_available()):
        sys.exit("torch sees no GPU")
    device_type = "cpu" if options.rehearse else "cuda"
    corpus = TrainingCorpus(open_dataset(options.dataset))
    with m.workspace() as work:
        name = "A rehearsal with no GPU" if options.rehearse else torch.cuda.get_device_name()
        print(f"{name}, torch {torch.__version__}, Triton {triton.__version__}")
        check_kernel(device_type, corpus, 2 if options.rehearse else 1024)
        stored = with_stored_triples(corpus, Location.of(work / "stored"))
        check_draws(device_type, corpus, stored)
        stages = "Kernel alone", "Drawn epoch", "First epoch, stored", "Whole command, seconds"
        m.heading("Corpus tokens/s", *stages)
        for settings in TIMED:
            speeds(device_type, stored, {"dim": 128} | settings, work)
        peers(device_type, corpus, options, work)
        if options.eval and options.seeds:
            quality(device_type, corpus.dataset, options, work)


if __name__ == "__main__":
    main()
