#!/usr/bin/env python3
"""Measures stories, and compares groups of them. The same as `lexmill run narrative`."""

from lexmill.cli import job

job("narrative")
