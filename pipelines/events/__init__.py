"""Rows of events in; blocks of tokens out, in which a text is a group and a token is an item.

`store.py` keeps each batch of rows, `partitions.py` plans one sort of them all, and `sort.py` does it.
"""
