"""Subsampling, windows and negatives: one definition for the pipeline and the trainer."""
