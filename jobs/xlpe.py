#!/usr/bin/env python3
"""Trains a translator with cross-lingual positions. The same as `lexmill run xlpe`."""

from lexmill.cli import job

job("xlpe")
