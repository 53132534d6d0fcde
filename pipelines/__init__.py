"""gramloom's Beam transforms. Start reading at `prepare.py`.

with beam.Pipeline(options=options) as pipeline:
    pipeline | ReadFromBigQuery(...) | beam.Map(clean) | Prepare("gs://bucket/dataset", order=5)
"""

from gramloom.pipelines import running  # noqa: F401 (It imports Beam quietly, so it comes first.)
from gramloom.pipelines.filtering.transform import Score
from gramloom.pipelines.prepare import Prepare
from gramloom.pipelines.read import ReadCorpus
from gramloom.pipelines.tokenize import Tokenize
from gramloom.pipelines.word_counts import CountWords
from gramloom.reading.records import TextBatch

__all__ = ["CountWords", "Prepare", "ReadCorpus", "Score", "TextBatch", "Tokenize"]
