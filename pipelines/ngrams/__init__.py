"""N-gram counts and interpolated modified Kneser-Ney.

`partitions.py` explains the plan, and `levels.py` how one sort of `records.py` gives every order. The
stages, in order, are in `count.py`, `shared.py` and `estimate.py`.

Several kernels find their places in one loop and use them in the next. Reads at random miss the cache,
and the processor overlaps many of them only in a short loop where none waits for another.
"""
