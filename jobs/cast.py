#!/usr/bin/env python3
"""Translates the headers of tables. The same as `lexmill run cast`."""

from lexmill.cli import job

job("cast")
