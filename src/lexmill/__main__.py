"""`python -m lexmill` is the `lexmill` command."""

from lexmill.cli import console

console()
