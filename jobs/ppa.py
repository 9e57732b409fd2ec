#!/usr/bin/env python3
"""Aligns a multilingual encoder on translations. The same as `lexmill run ppa`."""

from lexmill.cli import job

job("ppa")
