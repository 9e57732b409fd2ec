"""Sweeps: a recipe with many settings, of which the best on held-out rows are kept."""
