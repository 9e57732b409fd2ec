#!/usr/bin/env python3
"""Traces learners, and writes questions for them. The same as `lexmill run adaptive-questions`."""

from lexmill.cli import job

job("adaptive-questions")
