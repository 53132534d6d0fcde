"""The training side: a dataset folder in, a model folder out. Start reading at `train.py`."""
