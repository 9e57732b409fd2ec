#!/usr/bin/env python3
"""Trains a linker for knowledge bases that it has not seen. The same as `lexmill run unseen-kb`."""

from lexmill.cli import job

job("unseen-kb")
