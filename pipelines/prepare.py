"""The whole pipeline: text in, a dataset folder out."""

from collections.abc import Sequence
from functools import partial

from gramloom.pipelines.context import Context
from gramloom.pipelines.encode import encode
from gramloom.pipelines.engine.jobs import Engine
from gramloom.pipelines.engine.runner import Runner
from gramloom.pipelines.layout import lay_out
from gramloom.pipelines.ngrams.stage import build_ngrams
from gramloom.pipelines.reading.inputs import Corpus
from gramloom.pipelines.reading.splits import split_size
from gramloom.pipelines.tokenize import tokenize
from gramloom.pipelines.vocabulary import build_vocabulary
from gramloom.schemas.folders import Dataset
from gramloom.schemas.manifest import DatasetManifest, TokenizerSpec, by_table, recipe
from gramloom.schemas.output import Workspace, produce
from gramloom.schemas.settings import PrepareSettings, available_cores
from gramloom.schemas.storage import Location
from gramloom.schemas.tables import SEQUENCES


def prepare(
    corpus: Corpus,
    out: Location,
    settings: PrepareSettings,
    beam_options: Sequence[str] = (),
) -> Dataset:
    runner = Runner.of(beam_options, settings.workers or available_cores())
    wanted = recipe(settings, inputs=[file.fingerprint().model_dump() for file in corpus.sources])
    make = partial(_make, runner, corpus, settings)
    return produce(out, DatasetManifest, wanted, make, overwrite=settings.overwrite)


def _make(
    runner: Runner, corpus: Corpus, settings: PrepareSettings, space: Workspace
) -> DatasetManifest:
    tokenizer = TokenizerSpec(name=settings.tokenizer)
    size = split_size(corpus.sources, settings)
    context = Context(settings, tokenizer, size, space.tables, space.scratch)
    engine = Engine(runner, space.scratch)

    blocks = tokenize(engine, context, corpus.sources)
    layout = lay_out(context, corpus, blocks)
    vocabulary = build_vocabulary(engine, context, blocks, layout)
    encoded = encode(engine, context, layout, vocabulary)
    shards = [shard for part in encoded for shard in part.shards]
    sample = [record for part in encoded for record in part.ngram_sample]
    ngrams = build_ngrams(engine, context, vocabulary, by_table(shards)[SEQUENCES.name], sample)

    return DatasetManifest(
        settings=settings,
        tokenizer=tokenizer,
        inputs=[source.fingerprint() for source in corpus.sources],
        totals=vocabulary.totals,
        dropped=layout.dropped,
        sample=vocabulary.sample,
        discounts=ngrams.discounts,
        tables=by_table([*vocabulary.shards, *shards, *ngrams.shards]),
    )
