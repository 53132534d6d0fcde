"""Writing models and datasets in the formats of other tools."""
