"""Asking questions of finished models. Nothing here imports Beam or torch."""
