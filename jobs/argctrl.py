#!/usr/bin/env python3
"""Arg-CTRL, from raw dumps to generated arguments. The same as `lexmill run argctrl`."""

from lexmill.cli import job

job("argctrl")
