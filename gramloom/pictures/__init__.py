"""Maps and reports of a model. `plot` needs the extra of that name."""
