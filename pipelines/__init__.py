"""gramloom's Beam transforms. Start reading at `prepare.py`.

with beam.Pipeline(options=options) as pipeline:
    pipeline | ReadFromBigQuery(...) | beam.Map(clean) | Prepare("gs://bucket/dataset", order=5)
"""

from typing import TYPE_CHECKING, Any

from gramloom.pipelines import running  # noqa: F401 (It imports Beam quietly, so it comes first.)
from gramloom.pipelines.prepare import Prepare
from gramloom.pipelines.read import ReadCorpus
from gramloom.pipelines.tokenize import Tokenize
from gramloom.pipelines.word_counts import CountWords
from gramloom.reading.records import TextBatch

if TYPE_CHECKING:
    from gramloom.pipelines.filtering.transform import Score

__all__ = ["CountWords", "Prepare", "ReadCorpus", "Score", "TextBatch", "Tokenize"]


def __getattr__(name: str) -> Any:
    """`Score` brings in the language models, which `prepare` should not wait for."""
    if name != "Score":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gramloom.pipelines.filtering.transform import Score

    return Score
