"""The settings of `lexmill curate`."""

from dataclasses import dataclass
from typing import Literal

from lexmill.corpus_commands import ingest
from lexmill.curate import masking
from lexmill.curate.pairs import PairRules
from lexmill.runtime.settings import Positive, placement

Rule = Literal["gopher_repetition", "gopher_quality", "c4", "fineweb", "pairs"]


@dataclass(frozen=True)
class Settings(ingest.Command):
    kind: Literal["auto", "commoncrawl", "reddit", "wikipedia", "wikidata", "opus"] = "auto"
    """`auto` tells tables, text, WARC files and Reddit dumps apart. Other kinds must be named."""
    text_column: str = ""
    languages: tuple[str, ...] = ()
    """Those to keep; for parallel text, source and target. By default, all."""
    detect_language: bool = True
    rules: tuple[Rule, ...] = ("gopher_repetition", "gopher_quality", "c4", "fineweb", "pairs")
    pairs: PairRules = PairRules()
    filter: str = placement("")
    test_sets: tuple[str, ...] = placement(())
    mask: tuple[masking.Kind, ...] = ("email", "phone", "ip")
    dedup: Literal["auto", "none", "exact", "minhash", "signatures"] = "auto"
    """`auto` is MinHash for documents and exact for pairs. `signatures` only adds that column."""
    tokenizer: str = placement("")
    sequence_length: Positive = 1024
