"""Loading 1M vectors into a PostgreSQL on loopback, beside pgvector's own recipe and `psql`."""

import psycopg
from pgvector.psycopg import register_vector

import gramloom
from benchmarks import measure as m
from benchmarks import shapes
from tests.servers import postgres_server

COLUMNS = "(token text, count bigint, vector vector(100), run_id text)"


def row_by_row(url: str, vectors: gramloom.Embeddings) -> None:
    with psycopg.connect(url) as connection:
        register_vector(connection)
        with connection.cursor().copy("COPY theirs FROM STDIN WITH (FORMAT BINARY)") as copy:
            copy.set_types(["text", "bigint", "vector", "text"])
            for token, vector in zip(vectors.tokens, vectors.vectors, strict=True):
                copy.write_row([token, 5, vector, "run"])


def main() -> None:
    options = m.parser(__doc__).parse_args()
    with m.workspace() as work, postgres_server() as url:
        corpus = shapes.many_words(options.corpus, work / "words.txt")
        m.gramloom(
            "run",
            corpus,
            "--order=1",
            "--draws=0",
            "--epochs=1",
            "--max-vocab=1000000",
            out=work / "run",
        )
        vectors, times = gramloom.Embeddings.load(work / "run"), {}

        def psql(*commands: str) -> float:
            return m.measure("psql", url, *(f"--command={command}" for command in commands)).seconds

        ways = {
            "`gramloom load`, whole process": lambda: (
                m.gramloom("load", work / "run", url, "--table=ours", "--run-id=run").seconds
            ),
            "`psql`, from a ready-made binary file": lambda: psql(
                f"\\copy theirs FROM '{work}/rows' (FORMAT binary)"
            ),
            "Row-by-row binary COPY from Python": lambda: m.timed(row_by_row, url, vectors)[0],
        }
        gramloom.load(work / "run", url, table="ours", run_id="run")
        psql(f"\\copy (SELECT * FROM ours) TO '{work}/rows' (FORMAT binary)")
        for _ in range(3):
            for name, way in ways.items():
                psql(
                    "DROP TABLE IF EXISTS ours, theirs",
                    f"CREATE TABLE theirs {COLUMNS}",
                    "CHECKPOINT",
                )
                times.setdefault(name, []).append(way())
        m.heading(f"{len(vectors):,} vectors of dimension 100", "Seconds, median of 3")
        for name, seconds in times.items():
            m.row(name, f"{sorted(seconds)[1]:.2f}")


if __name__ == "__main__":
    main()
