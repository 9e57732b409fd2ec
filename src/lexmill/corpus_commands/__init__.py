"""`lexmill ingest` and `lexmill curate`: commands whose result is one table."""
