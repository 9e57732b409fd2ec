#!/usr/bin/env python3
"""Scores translations, with or without a picture. The same as `lexmill run multimodal-qe`."""

from lexmill.cli import job

job("multimodal-qe")
