"""Maps and reports of a model. They need the `plot` extra."""
