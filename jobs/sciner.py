#!/usr/bin/env python3
"""Tags the entities of NLP papers. The same as `lexmill run sciner`."""

from lexmill.cli import job

job("sciner")
