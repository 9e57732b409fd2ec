#!/usr/bin/env python3
"""Pretrains Electric, and re-ranks hypotheses. The same as `lexmill run electric`."""

from lexmill.cli import job

job("electric")
