"""Running plain functions as Beam jobs, with only the primitives that every runner has."""
