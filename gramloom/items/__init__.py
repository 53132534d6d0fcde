"""Recommending items: neighbour tables, answers for a basket, and the evidence for them."""
