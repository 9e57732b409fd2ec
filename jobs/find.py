#!/usr/bin/env python3
"""Trains a classifier whose features can be switched off. The same as `lexmill run find`."""

from lexmill.cli import job

job("find")
