#!/usr/bin/env python3
"""Trains a linker on a Wikipedia dump. The same as `lexmill run global-ed`."""

from lexmill.cli import job

job("global-ed")
