#!/usr/bin/env python3
"""Tests a model's inductive bias on syntactic transformations. The same as `lexmill run syntax`."""

from lexmill.cli import job

job("syntax")
