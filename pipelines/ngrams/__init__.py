"""N-gram counts and interpolated modified Kneser-Ney.

`partitions.py` explains the plan, and `levels.py` how one sort of `records.py` gives every order. The
stages, in order, are in `count.py`, `shared.py` and `estimate.py`.
"""
