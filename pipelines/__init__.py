"""The Beam side: text in, a dataset folder out. Start reading at `prepare.py`."""
