#!/usr/bin/env python3
"""Probes a frozen encoder, layer by layer. The same as `lexmill run probing`."""

from lexmill.cli import job

job("probing")
