"""The rows of the table: each one's input, Lexmill's command and the peers."""

from collections.abc import Callable
from dataclasses import dataclass

import agreement
import inputs
import outputs


@dataclass(frozen=True)
class Peer:
    name: str
    venv: str
    script: str  # in peers/, with its first arguments; INPUT, OUT and CORES follow
    read: Callable = outputs.json_texts


@dataclass(frozen=True)
class Row:
    work: str
    builder: Callable
    count: int  # takes the row's fastest target peer over a minute on two cores
    unit: str
    command: str
    peers: list[Peer]
    agree: Callable = agreement.texts
    read: Callable = outputs.parquet_texts


def _datatrove(chain, name="datatrove"):
    return Peer(name, "datatrove", f"with_datatrove.py {chain}")


_WEB = "curate FILES languages=en dedup=signatures mask="
_DEDUP = "curate FILES rules= detect_language=no mask= dedup="

ROWS = {
    "warc": Row(
        "WARC to filtered, signed text",
        inputs.warc,
        7_000,
        "pages",
        _WEB,
        [
            _datatrove("resiliparse", "datatrove, resiliparse"),
            _datatrove("stock", "datatrove, stock"),
        ],
    ),
    "extraction": Row(
        "Extraction alone",
        inputs.warc,
        20_000,
        "pages",
        "ingest commoncrawl FILES",
        [Peer("trafilatura, fast", "trafilatura", "with_trafilatura.py")],
    ),
    "wet": Row(
        "WET to filtered, signed text", inputs.wet, 30_000, "records", _WEB, [_datatrove("wet")]
    ),
    "rules": Row(
        "Quality rules",
        inputs.texts,
        25_000,
        "documents",
        "curate FILES languages=en detect_language=no dedup=none mask=",
        [_datatrove("rules")],
    ),
    "minhash": Row(
        "MinHash with clustering",
        inputs.near_duplicates,
        50_000,
        "documents",
        _DEDUP + "minhash",
        [Peer("Data-Juicer", "data-juicer", "with_data_juicer.py"), _datatrove("minhash")],
        agreement.clusters,
    ),
    "signatures": Row(
        "MinHash signatures",
        inputs.linked_near_duplicates,
        600_000,
        "documents",
        _DEDUP + "signatures",
        [Peer("Daft", "daft", "with_daft.py", outputs.parquet_signatures)],
        agreement.signatures,
        outputs.parquet_signatures,
    ),
    "wikipedia": Row(
        "Wikipedia from bz2, with links",
        inputs.wikipedia,
        25_000,
        "pages",
        "ingest wikipedia FILES",
        [
            Peer(
                "wikiextractor",
                "wikiextractor",
                "with_wikiextractor.py",
                outputs.wikiextractor_texts,
            )
        ],
    ),
    "reddit": Row(
        "Reddit comments",
        inputs.reddit,
        12_000_000,
        "comments",
        "ingest reddit FILES",
        [_datatrove("reddit"), Peer("DuckDB", "duckdb", "with_duckdb.py", outputs.parquet_texts)],
    ),
    "pairs": Row(
        "Parallel-text filters",
        inputs.pairs,
        2_500_000,
        "pairs",
        "curate INPUT/corpus.en INPUT/corpus.de kind=opus detect_language=no dedup=none mask=",
        [Peer("OpusFilter", "opusfilter", "with_opusfilter.py", outputs.moses_pairs)],
        agreement.decisions,
        outputs.parquet_pairs,
    ),
}
