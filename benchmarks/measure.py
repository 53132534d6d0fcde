"""Timing whole processes, and printing the results as Markdown tables."""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from gramloom import Embeddings, evaluate
from gramloom.threads import available_cores

GRAMLOOM = (sys.executable, "-m", "gramloom")
LIKE_GENSIM = ("--tokenizer=whitespace", "--sample=1e-4", "--subsample-rule=word2vec")
"""Makes `prepare` see and keep the tokens that gensim does."""
PEERS_EPOCHS = "--epochs=5"
"""Our default depends on the corpus, and the peers' does not."""

# They pin OpenBLAS to an older kernel, which would slow gensim down.
_UNFAIR = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


@dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: float
    output: str
    cpu_seconds: float = 0

    def json(self) -> Any:
        return json.loads(self.output.splitlines()[-1])


def measure(*command: object) -> Measured:
    """Runs a command to its end. Memory is its peak resident size."""
    environment = {name: value for name, value in os.environ.items() if name not in _UNFAIR}
    os.sync()  # So that one command is not charged for writing back another's files.
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        # A child's peak starts from its parent's, so a small process stands in between.
        wrapped = [sys.executable, "-S", __file__.replace("measure.py", "stopwatch.py"), *command]
        done = subprocess.run([*map(str, wrapped)], stdout=output, stderr=errors, env=environment)
        output.seek(0), errors.seek(0)
        if done.returncode:
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{errors.read()[-3000:]}")
        seconds, megabytes, cpu_seconds = map(float, errors.read().split()[-3:])
        return Measured(seconds, megabytes, output.read(), cpu_seconds)


def gramloom(*arguments: object, out: Path | None = None) -> Measured:
    """Runs one of our commands, into a fresh `out`."""
    if out is None:
        return measure(*GRAMLOOM, *arguments)
    remove(out)
    return measure(*GRAMLOOM, *arguments, "--out", out)


def instruction_sets() -> Iterator[str]:
    """Names each that this processor can run, and meanwhile has our commands compile for it."""
    has_wider = "avx512f" in Path("/proc/cpuinfo").read_text()
    yield "AVX-512" if has_wider else "this processor"
    if has_wider:
        with mock.patch.dict(os.environ, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=""):
            yield "AVX2"


def peer(name: str, **arguments: object) -> Measured:
    """Runs a function of `peers.py`."""
    return measure(
        sys.executable, "-m", "benchmarks.peers", name, json.dumps(arguments, default=str)
    )


def timed(work: Any, *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments, **keywords)
    return time.perf_counter() - start, result


def remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def head(corpus: Path, size: int, out: Path) -> Path:
    """The first lines of a corpus, to about `size` bytes."""
    with corpus.open("rb") as file:
        out.write_bytes(b"".join(file.readlines(size)))
    return out


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("corpus", type=Path, help="text with tokens parted by spaces")
    result.add_argument("--eval", type=Path, help="a folder of word-pair and analogy files")
    return result


def evaluation_files(options: argparse.Namespace) -> list[Path]:
    """By default, those in the `eval` folder beside the corpus."""
    return files_in(options.eval or options.corpus.parent / "eval")


def files_in(folder: Path | None) -> list[Path]:
    return sorted(folder.iterdir(), reverse=True) if folder and folder.is_dir() else []


def scores(model: object, files: Sequence[Path]) -> list[float]:
    vectors = Embeddings.load(model)
    return [evaluate(vectors, file).score for file in files]


@contextmanager
def workspace() -> Iterator[Path]:
    print(f"{available_cores()} cores of {_processor()}\n")
    with tempfile.TemporaryDirectory(prefix="gramloom-bench-") as folder:
        yield Path(folder)


def heading(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def mean(values: Sequence[float]) -> float:
    return sum(values) / len(values)


def _processor() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()
