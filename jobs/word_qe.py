#!/usr/bin/env python3
"""Estimates a translation's quality word by word. The same as `lexmill run word-qe`."""

from lexmill.cli import job

job("word-qe")
