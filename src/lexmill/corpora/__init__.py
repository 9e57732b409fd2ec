"""Readers of raw dumps."""
