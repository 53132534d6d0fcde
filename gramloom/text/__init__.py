"""Turning text into tokens, the same way for a corpus and for a query."""
