"""The whole job on text that every Python has: the standard library's docstrings and help topics."""

import ast
import logging
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

import gramloom

NOT_THE_LIBRARY = {"site-packages", "dist-packages", "test", "tests", "idle_test"}
DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def docstrings() -> Iterator[str]:
    library = Path(sysconfig.get_path("stdlib"))
    warnings.simplefilter("ignore")  # About old escapes in the files that we parse.
    for path in sorted(library.rglob("*.py")):
        if not NOT_THE_LIBRARY.intersection(path.relative_to(library).parts):
            nodes = ast.walk(ast.parse(path.read_bytes()))
            yield from (ast.get_docstring(n) or "" for n in nodes if isinstance(n, DOCUMENTED))


def main(folder: Path) -> None:
    logging.basicConfig(format="%(message)s", level=logging.ERROR)
    logging.getLogger("gramloom").setLevel(logging.INFO)
    folder.mkdir(parents=True, exist_ok=True)
    texts = [*docstrings(), *topics.values()]
    lines = (" ".join(paragraph.split()) for text in texts for paragraph in text.split("\n\n"))
    (folder / "python.txt").write_text("\n".join(filter(None, lines)), "utf-8", "replace")

    # A corpus this small needs more passes than the default 5.
    run = gramloom.run(folder / "python.txt", folder, epochs=30, overwrite=True)
    vectors = gramloom.Embeddings.load(run.model)
    print(
        f"\n{run.dataset.manifest.totals.tokens:,} tokens, {len(vectors):,} vectors in {folder}\n"
    )
    for word in ("file", "integer", "socket", "exception", "thread", "tuple"):
        print(f"{word:>10}: {', '.join(near.token for near in vectors.similar(word, top=6))}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
