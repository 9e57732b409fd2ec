#!/usr/bin/env python3
"""Finds names without labels, from lists and plain text. The same as `lexmill run kalm`."""

from lexmill.cli import job

job("kalm")
