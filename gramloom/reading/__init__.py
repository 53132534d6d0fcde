"""From paths to batches of texts."""
