"""Scheduled runs: check each against the last good one, then publish it. Start at `job.py`."""
