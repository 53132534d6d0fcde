"""Filtering a corpus by perplexity. `job.py` has the graph, and `judge.py` says what is good text."""
