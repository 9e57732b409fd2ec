"""Settings, steps, tables, storage and the Ray connection."""
