"""All that `lexmill curate` decides from one row alone."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexmill.corpora.documents import ADDED
from lexmill.corpus_commands.settings import Settings
from lexmill.curate import duplicates, hashing, language, masking, pairs, quality
from lexmill.curate.overlap import TestSets
from lexmill.curate.user_filter import UserFilter
from lexmill.runtime import tables
from lexmill.runtime.dumps import Reader
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Output, Rejected

Sifting = Generator[Rejected, None, pa.Table]


@dataclass(frozen=True)
class Sieve:
    chosen: Settings
    reader: Reader
    own: UserFilter | None
    test_sets: TestSets | None

    @property
    def schema(self) -> pa.Schema:
        added = {"language": pa.string()} if "text" in self.reader.schema.names else {}
        if self.chosen.dedup == "signatures":
            added["signature"] = pa.list_(pa.uint32(), hashing.BANDS * hashing.BAND_HASHES)
        return pa.schema([*self._plain_schema(), *added.items()])

    def _plain_schema(self) -> pa.Schema:
        """The input's columns, less those that an earlier curation added."""
        fields = (f for f in self.reader.schema if f.name not in ADDED)
        return pa.schema(
            f.with_type(pa.string()) if f.type == pa.large_string() else f for f in fields
        )

    def parse(self, finish: Any, block: Any) -> Iterator[Output]:
        """Without `finish`, the rows still have deduplication ahead, and come with their keys."""
        count, schema = 0, self._plain_schema()
        for read in tables.gathered(self.reader.parse(block), schema):
            is_rows = isinstance(read, pa.Table)
            for output in self._sifted(tables.conform(read, schema)) if is_rows else [read]:
                if isinstance(output, Rejected):  # samples go into the report
                    yield replace(
                        output, sample=masking.mask(output.sample[:400], self.chosen.mask)[0]
                    )
                elif isinstance(output, pa.Table) and finish:
                    yield from finish(output)
                elif isinstance(output, pa.Table):
                    yield output
                    yield duplicates.keys_of(output, count, near=self.chosen.dedup == "minhash")
                    count += len(output)

    def _sifted(self, rows: pa.Table) -> Iterator[Rejected | pa.Table]:
        sides = ["text"] if "text" in rows.column_names else ["src", "tgt"]
        empty = [pc.equal(rows[side], "").fill_null(True) for side in sides]
        rows = yield from tables.sift(rows, {"no text": pc.or_(empty[0], empty[-1])})
        rows = yield from (self._documents if len(sides) == 1 else self._pairs)(rows)
        if self.test_sets:
            found = [self.test_sets.overlap(rows[side].combine_chunks()) for side in sides]
            rows = yield from tables.sift(rows, {"overlaps a test set": found[0] | found[-1]})
        if self.own:
            rows = yield from _sift_by(rows, self.own.judge(rows))
        if self.chosen.mask and len(rows):
            rows = masking.mask_table(rows, self.chosen.mask)
        if len(rows):
            yield duplicates.with_signatures(rows) if self.chosen.dedup == "signatures" else rows

    def _documents(self, rows: pa.Table) -> Sifting:
        chosen = self.chosen
        if chosen.detect_language:
            found = list(map(language.detect, rows["text"].to_pylist()))
        else:
            found = [(*chosen.languages, language.UNKNOWN)[0]] * len(rows)
        rows = rows.append_column("language", pa.array(found, pa.string()))
        if chosen.languages:
            reasons = [None if code in chosen.languages else f"language: {code}" for code in found]
            rows = yield from _sift_by(rows, reasons)
        if not (rules := set(chosen.rules) - {"pairs"}):
            return rows
        reasons, cleaned = quality.judge(
            rows["text"].combine_chunks(), rows["language"].to_pylist(), rules
        )
        kept = yield from _sift_by(rows, reasons)
        if masking.has_spans(rows.schema):  # removing lines would move the text under the spans
            return kept
        cleaned = cleaned.filter(pa.array([reason is None for reason in reasons], pa.bool_()))
        return kept.set_column(kept.column_names.index("text"), "text", cleaned)

    def _pairs(self, rows: pa.Table) -> Sifting:
        if len(rows) and {"src_lang", "tgt_lang"} <= set(rows.column_names):
            given = (rows[name][0].as_py() or "" for name in ("tgt_lang", "src_lang"))
            wanted, turned = self.chosen.languages, tuple(map(language.two_letter_code, given))
            if len(set(wanted)) == 2 and wanted == turned:
                raise UserError(
                    f"The pairs go from {wanted[1]} to {wanted[0]}. Turn languages= round."
                )
        if "pairs" in self.chosen.rules:
            src, tgt = (rows[side].combine_chunks() for side in ("src", "tgt"))
            rows = yield from _sift_by(rows, pairs.judge(src, tgt, self.chosen.pairs))
        if self.chosen.detect_language:
            for side, code in zip(("src", "tgt"), self.chosen.languages, strict=False):
                other = [language.is_other_than(text, code) for text in rows[side].to_pylist()]
                rows = yield from tables.sift(
                    rows, {f"language: {side} is not {code}": np.array(other, bool)}
                )
        return rows


def _sift_by(rows: pa.Table, reasons: Any) -> Sifting:
    """Rejects the rows that have a reason."""
    coded = pa.array(reasons, pa.string()).dictionary_encode()
    numbers = coded.indices.fill_null(-1).to_numpy()
    return tables.sift(
        rows, {text: numbers == n for n, text in enumerate(coded.dictionary.to_pylist())}
    )
