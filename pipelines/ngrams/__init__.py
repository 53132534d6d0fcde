"""Stage 4. N-gram counts and interpolated modified Kneser-Ney. Start reading at `stage.py`."""
