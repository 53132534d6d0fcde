"""Training on CPU threads, with Numba."""
