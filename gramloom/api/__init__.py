"""The commands as Python functions. Keywords are the flags: `min_count=1` for `--min-count 1`.

Each imports its machinery when called, so that training never loads Beam and a query loads neither.
"""
