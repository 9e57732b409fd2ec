#!/usr/bin/env python3
"""Fine-tunes a model on your own rows. The same as `lexmill run finetune`."""

from lexmill.cli import job

job("finetune")
