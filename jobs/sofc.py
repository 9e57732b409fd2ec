#!/usr/bin/env python3
"""Extracts fuel-cell experiments from papers. The same as `lexmill run sofc`."""

from lexmill.cli import job

job("sofc")
