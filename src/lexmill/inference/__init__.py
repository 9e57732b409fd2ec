"""Prediction and generation with exported weights."""
