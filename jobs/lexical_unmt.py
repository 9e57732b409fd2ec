#!/usr/bin/env python3
"""Learns to translate without translations. The same as `lexmill run lexical-unmt`."""

from lexmill.cli import job

job("lexical-unmt")
