"""Our Parquet writer, against four readers that share no code with it."""

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gramloom.arrays import Ragged, offsets_of
from gramloom.schemas.tables import IDS, VECTOR, VOCABULARY
from gramloom.storage.parquet.files import holds_only_numbers, parquet_file

TYPES = {"narrow": pa.int32(), "wide": pa.int64(), "real": pa.float32(), "ids": IDS, "row": VECTOR}
SCHEMA = pa.schema([pa.field(name, type_, nullable=False) for name, type_ in TYPES.items()])


def block(size, bits, seed=0):
    """Signed integers of so many bits. Lists are empty in runs, as are the margins of sequences."""
    random = np.random.default_rng([size, bits, seed])

    def integers(count, dtype):
        most = (1 << min(bits, np.iinfo(dtype).bits) >> 1) - 1
        return random.integers(-most - 1, max(most, 0), count, dtype, endpoint=True)

    offsets = offsets_of(random.integers(0, 12, size) * (random.random(size) < bits / 40))
    reals = random.integers(0, 1 + bits**3, offsets[-1] + size).astype(np.float32) / 7
    lists = Ragged(offsets, integers(offsets[-1], np.int32)), Ragged(offsets, reals[size:])
    columns = integers(size, np.int32), integers(size, np.int64), reals[:size]
    return pa.table([*columns, lists[0].to_arrow(IDS), lists[1].to_arrow(VECTOR)], schema=SCHEMA)


def clickhouse(path):
    import chdb

    settings = "SETTINGS input_format_parquet_preserve_order = 1, max_threads = 1"
    return chdb.query(f"SELECT * FROM file('{path}', Parquet) {settings}", "ArrowTable")


READERS = {
    "arrow": pq.read_table,
    "duckdb": lambda path: pa.table(duckdb.read_parquet(str(path))),
    "polars": lambda path: polars.read_parquet(path).to_arrow(),
    "clickhouse": clickhouse,
}


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("reader", READERS)
def test_every_width_and_length_reads_back(write, reader, packed):
    blocks = [block(300, bits) for bits in range(65)]
    blocks += [block(size, 17) for size in (1, 2, 0, 64, 65, 66, 256, 257, 258, 513, 20_000)]
    blocks += [block(20_000, 2), block(900, 20)[123:700], pa.concat_tables(blocks[8:11])]
    path = write(parquet_file(SCHEMA, blocks, packed=packed).to_pybytes(), "rows.parquet")
    assert READERS[reader](path).cast(SCHEMA).equals(pa.concat_tables(blocks))


@pytest.mark.parametrize("sizes", [[], [0], [5, 0, 700]])
def test_each_block_is_a_row_group_of_the_same_schema(sizes):
    blocks = [block(size, 9) for size in sizes]
    file = pq.ParquetFile(parquet_file(SCHEMA, blocks, packed=True))
    assert file.schema_arrow == SCHEMA
    assert file.metadata.num_rows == sum(sizes)
    assert [file.read_row_group(group) for group in range(file.num_row_groups)] == blocks


def test_only_columns_that_shrink_are_compressed():
    rows = block(20_000, 17).set_column(2, SCHEMA.field("real"), [np.ones(20_000, np.float32)])
    group = pq.ParquetFile(parquet_file(SCHEMA, [rows], packed=True)).metadata.row_group(0)
    assert [group.column(column).compression for column in (0, 2)] == ["UNCOMPRESSED", "SNAPPY"]


def test_other_rows_are_refused():
    assert holds_only_numbers(SCHEMA)
    assert not holds_only_numbers(VOCABULARY.schema)
    assert not holds_only_numbers(pa.schema({"nullable": pa.int32()}))
    with pytest.raises(ValueError, match="cannot be written"):
        parquet_file(SCHEMA, [block(3, 3).select([1, 0, 2, 3, 4])], packed=True)
    with_null = block(1, 3).set_column(0, SCHEMA.field("narrow"), pa.nulls(1, pa.int32()))
    with pytest.raises(ValueError, match="nulls"):
        parquet_file(SCHEMA, [with_null], packed=True)
