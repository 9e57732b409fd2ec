"""Selection, splitting and deduplication of text."""
