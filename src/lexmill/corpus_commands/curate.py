"""`lexmill curate`: language, quality, test-set overlap, personal data and duplicates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from lexmill.corpora import documents
from lexmill.corpus_commands import ingest
from lexmill.corpus_commands.output import WHOLE_INPUT, write_output
from lexmill.corpus_commands.settings import Settings
from lexmill.corpus_commands.sieve import Sieve
from lexmill.curate import duplicates, language
from lexmill.curate.overlap import TestSets
from lexmill.curate.user_filter import Function, UserFilter
from lexmill.runtime import dumps, reading, settings, tables
from lexmill.runtime.dumps import Reader, Source
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.steps import MANIFEST, Facts, Step, fingerprint, write_versioned
from lexmill.runtime.tables import Aside, Output

VERSION = 1


def curate(
    inputs: Sequence[str], out: str, changes: Mapping[str, Any], keep: Function | None = None
) -> Facts:
    chosen = settings.override(Settings(), changes)
    reader, sources = _open(chosen, inputs, out)
    parallel = "text" not in reader.schema.names
    if chosen.dedup == "auto":
        chosen = replace(chosen, dedup="exact" if parallel else "minhash")
    chosen = replace(chosen, languages=tuple(map(language.two_letter_code, chosen.languages)))
    _check(chosen, reader.schema, parallel)
    if keep and chosen.filter:
        raise UserError("Give filter= or keep=, and not both.")
    own = UserFilter.from_function(keep) if keep else None
    own = UserFilter.from_file(chosen.filter) if chosen.filter else own
    test_files = reading.find_files(chosen.test_sets)
    tokenizer = find_model(chosen.tokenizer, "tokenizer") if chosen.tokenizer else None
    # These stand in the hash for the settings that name them.
    named = fingerprint(own, test_files, tokenizer)

    def work(table: Step) -> Facts:
        sieve = Sieve(chosen, reader, own, TestSets.read(test_files) if test_files else None)
        return sift(replace(table, digest=fingerprint(table, named)), sieve, sources, tokenizer)

    return write_output("curate", VERSION, chosen, [sources, named], out, work)


def _open(chosen: Settings, inputs: Sequence[str], out: str) -> tuple[Reader, list[Source]]:
    files = ingest.find_dumps(inputs, out, chosen.kind)
    if chosen.kind == "auto":
        return documents.reader(files, chosen.text_column), [(file,) for file in files]
    own: dict[str, ingest.Command] = {
        "opus": ingest.Opus(languages=chosen.languages),
        "wikidata": ingest.Wikidata(language=(*chosen.languages, "en")[0]),
    }
    return ingest.open_corpus(chosen.kind, (ingest.KINDS | own)[chosen.kind], files)


def _check(chosen: Settings, schema: pa.Schema, parallel: bool) -> None:
    if {"src", "text"} <= set(schema.names) and "tgt" in schema.names:
        raise UserError("The inputs mix documents and parallel text. Curate each kind by itself.")
    if parallel and (len(chosen.languages) not in (0, 2) or chosen.tokenizer):
        raise UserError("Parallel text takes languages=SOURCE,TARGET or none, and no tokenizer.")
    if chosen.detect_language:
        language.require_known(chosen.languages)
    elif len(chosen.languages) > 1 and not parallel:
        raise UserError("With detect_language=no, languages= names the one language of the input.")


def sift(table: Step, sieve: Sieve, sources: list[Source], tokenizer: Model | None = None) -> Facts:
    """Curates into a step's folder. What it leaves in `_steps` there may go afterwards."""
    chosen, schema = sieve.chosen, sieve.schema
    finish = partial(_finished, tokenizer, chosen.sequence_length)
    if chosen.dedup in ("none", "signatures"):
        reader = Reader(schema, sieve.reader.cut, partial(sieve.parse, finish))
        return dumps.map_dumps(table, reader, sources)

    sifted = Step("filter", table.digest, table.path("_steps/filter"))
    reader = Reader(schema, sieve.reader.cut, partial(sieve.parse, None))
    facts = dumps.map_dumps(sifted, reader, sources)
    write_versioned(sifted.path(MANIFEST), facts)
    copies = Step("duplicates", table.digest, table.path(WHOLE_INPUT))
    near, large = chosen.dedup == "minhash", dumps.is_large(sources)
    if not copies.is_done():
        dumps.remove_shards(table.folder)  # of another command, or of other input
        write_versioned(
            copies.path(MANIFEST), duplicates.find_copies(copies, sifted, near=near, large=large)
        )
    return duplicates.drop_copies(table, schema, sifted, copies, finish, large=large)


def _finished(tokenizer: Model | None, length: int, rows: pa.Table) -> Iterator[Output]:
    yield rows
    if tokenizer and len(rows):
        from lexmill.tasks.causal import CausalLM

        task = CausalLM(tokenizer, length)
        for texts in tables.batched(rows["text"].to_pylist(), 256):
            examples = list(task.encode([{"prompt": "", "text": text} for text in texts]))
            yield Aside("tokens", pa.Table.from_pylist(examples, task.schema))
