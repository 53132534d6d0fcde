"""The contract between the pipeline, the trainer and every reader: settings, tables, storage."""
