#!/usr/bin/env python3
"""Makes multiple-choice questions from text. The same as `lexmill run mcq`."""

from lexmill.cli import job

job("mcq")
