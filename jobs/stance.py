#!/usr/bin/env python3
"""Trains stance detection in English, for other languages. The same as `lexmill run stance`."""

from lexmill.cli import job

job("stance")
