"""Reddit comments to Parquet with DuckDB, their Markdown untouched: INPUT OUT CORES."""

import sys

import duckdb

QUERY = """
COPY (
    SELECT 't1_' || id AS id, body AS text, * EXCLUDE (id, body)
    FROM read_ndjson($files, columns = {
        id: 'VARCHAR', body: 'VARCHAR', subreddit: 'VARCHAR', author: 'VARCHAR',
        created_utc: 'BIGINT', score: 'BIGINT', link_id: 'VARCHAR', parent_id: 'VARCHAR'
    })
    WHERE body NOT IN ('', '[deleted]', '[removed]')
) TO $kept (FORMAT parquet, PER_THREAD_OUTPUT)
"""

source, out, cores = sys.argv[1:]
settings = {
    "threads": cores,
    "preserve_insertion_order": False,
    "autoinstall_known_extensions": False,
}
duckdb.connect(config=settings).execute(QUERY, {"files": f"{source}/*.zst", "kept": f"{out}/kept"})
