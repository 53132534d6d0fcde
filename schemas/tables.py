"""The name and Arrow schema of every stored table."""

from dataclasses import dataclass

import pyarrow as pa

RESERVED = ("<unk>", "<s>", "</s>")
UNKNOWN, START, END = range(3)
FIRST_WORD = len(RESERVED)


@dataclass(frozen=True)
class Table:
    """`name` is the folder of its shards."""

    name: str
    schema: pa.Schema
    # Bit-packed integers halve a shard for little time, but not every warehouse loads them.
    packed: bool = True
    # Integers that mostly equal their neighbours. Snappy shrinks those in less time than packing takes.
    repetitive: tuple[str, ...] = ()
    # Floats that Snappy would spend time on and barely shrink.
    incompressible: tuple[str, ...] = ()

    def of(self, *columns: object) -> pa.Table:
        """Rows of this table, from its columns in order."""
        return pa.table(list(columns), schema=self.schema)


def _schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema([pa.field(name, type_, nullable=False) for name, type_ in columns.items()])


def _list_of(type_: pa.DataType) -> pa.DataType:
    # BigQuery and ClickHouse need a plain list whose child is called `element`.
    return pa.list_(pa.field("element", type_, nullable=False))


IDS = _list_of(pa.int32())
VECTOR = _list_of(pa.float32())

VOCABULARY = Table(
    "vocabulary",
    _schema(
        id=pa.int32(),
        token=pa.string(),
        count=pa.int64(),
        keep_probability=pa.float64(),
        noise_probability=pa.float64(),
    ),
)
SEQUENCES = Table(
    "sequences", _schema(document=pa.int64(), tokens=IDS, offset=pa.int64(), before=IDS, after=IDS)
)
HELD_OUT = Table("held-out", SEQUENCES.schema)
DOCUMENTS = Table("documents", _schema(document=pa.int64(), document_id=pa.string()))
GROUPS = Table("groups", _schema(document=pa.int64(), time=pa.int64()))
TRIPLES = Table(
    "triples",
    _schema(
        document=pa.int64(),
        center=pa.int32(),
        context=IDS,
        negatives=IDS,
        left=pa.int32(),
        draw=pa.int32(),
    ),
)
REJECTED = Table(
    "rejected", _schema(file=pa.string(), line=pa.int64(), reason=pa.string(), record=pa.binary())
)
PHRASES = Table(
    "phrases",
    _schema(
        round=pa.int32(), left=pa.string(), right=pa.string(), count=pa.int64(), score=pa.float64()
    ),
)
EMBEDDINGS = Table(
    "embeddings",
    _schema(id=pa.int32(), token=pa.string(), count=pa.int64(), vector=VECTOR),
    packed=False,
)
SUBWORDS = Table("weights/subwords", _schema(bucket=pa.int32(), row=pa.int32()))
LABELS = Table("labels", pa.schema({"label": pa.string()}))
"""Row for row with `embeddings`, as are the next three."""
POPULARITY = Table(
    "popularity",
    _schema(count=pa.float32(), recent_counts=VECTOR, log_group_size=pa.float32()),
    packed=False,
)
COOCCURRENCES = Table(
    "cooccurrences",
    _schema(partners=IDS, count=VECTOR, weight=VECTOR, recent_count=VECTOR, recent_weight=VECTOR),
    packed=False,
)
FAMILIES = Table("families", _schema(family=pa.int32(), place=pa.int32()), packed=False)
SEEN_GROUPS = Table("seen-groups", _schema(fingerprint=pa.int64()), packed=False)
DOCUMENT_VECTORS = Table("documents", _schema(document_id=pa.string(), vector=VECTOR), packed=False)


INFERRED = pa.schema(
    {
        "document_id": pa.string(),
        "vector": VECTOR,
        "known_tokens": pa.int64(),
        "composed_tokens": pa.int64(),
    }
)
"""What `infer` gives. The vector is null where both counts are 0."""


def weights(name: str) -> Table:
    """A matrix that a model needs only to be trained further or to predict."""
    return Table(f"weights/{name}", _schema(vector=VECTOR), packed=False)


RANKER, TWIN_RANKER = weights("ranker"), weights("twin-ranker")


def word_columns(length: int) -> list[str]:
    """The columns that hold `length` word ids, in reading order."""
    return [f"word_{position}" for position in range(1, length + 1)]


def ngrams(order: int) -> Table:
    """The n-grams of one order, sorted by their context read backwards, then their last word."""
    words = dict.fromkeys(word_columns(order), pa.int32())
    return Table(
        f"ngrams/order-{order}",
        _schema(
            **words, count=pa.int64(), adjusted_count=pa.int64(), log10_probability=pa.float32()
        ),
        repetitive=(f"word_{order - 1}", "count", "adjusted_count") if order > 2 else (),
        incompressible=("log10_probability",),
    )


def contexts(length: int) -> Table:
    """The n-grams that are followed by a word, sorted by their words read backwards."""
    words = dict.fromkeys(word_columns(length), pa.int32())
    return Table(
        f"ngrams/context-{length}",
        _schema(**words, continuations=pa.int32(), log10_backoff=pa.float32()),
        repetitive=(f"word_{length}", "continuations") if length > 1 else (),
    )
