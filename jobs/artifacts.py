#!/usr/bin/env python3
"""Finds what gives away the labels of an NLI data set. The same as `lexmill run artifacts`."""

from lexmill.cli import job

job("artifacts")
