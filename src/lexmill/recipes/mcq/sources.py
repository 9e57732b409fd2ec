"""Sentences to ask about: from text, SciQ's supports, parses, or Wikipedia's topics."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from functools import partial

import msgspec
import pyarrow as pa

from lexmill.corpora import documents, wikipedia
from lexmill.curate import parsing
from lexmill.curate.sentences import split_sentences
from lexmill.formats import examples, records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.columns import Columns, Layout
from lexmill.formats.treebank import Word, read_treebank
from lexmill.recipes.mcq.clauses import words_of
from lexmill.recipes.mcq.questions import questions_of
from lexmill.runtime import dumps, shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row

TEXTS = pa.schema(dict.fromkeys(["id", "text", "parse"], pa.string()))
ASKED = pa.schema(dict.fromkeys(["id", "text", "answer", "kind", "sentence"], pa.string()))
MOST_WORDS, MOST_CHARS = 40, 1000
_BRACKETS = re.compile(r"\s*(\([^()]*\)|\[[^][]*\])")
_PAGES = pa.schema({"title": pa.string(), "text": pa.string(), "categories": pa.list_(pa.string())})


@step(version=1)
def read_texts(here: Step, files: Sequence[InputFile], column: str = "") -> Facts:
    layout = Layout("masked_lm", False, Columns(column), [Columns("support")])
    return read_table(here, TEXTS, partial(_texts, layout), [(file,) for file in files])


@step(version=1)
def read_leads(here: Step, files: Sequence[InputFile]) -> Facts:
    """Articles with their first paragraph, and categories without any."""
    reader = dumps.Reader(_PAGES, wikipedia.READER.cut, _leads)
    return dumps.map_dumps(here, reader, [(file,) for file in files])


@step(version=1)
def select_pages(
    here: Step,
    pages: Step,
    topics: Sequence[str],
    depth: int,
    views: Sequence[InputFile],
    least: float,
) -> Facts:
    below, used = defaultdict(set), set[str]()
    for page in tables.read_rows(pages):
        used.update(map(_key, page["categories"]))
        for parent in page["categories"] if page["text"] is None else ():
            below[_key(parent)].add(_key(page["title"]))
    wanted = {_key(re.sub("(?i)^category:", "", topic)) for topic in topics}
    for topic in sorted(wanted - used):
        raise UserError(f"No page of the dump is in the category {topic!r}.")
    for _ in range(depth):
        wanted |= {child for own in wanted for child in below[own]}
    seen = {title for file in views for title, count in _views(file) if count > least}
    return shards.map_table(here, TEXTS, pages, partial(_selected, wanted, seen if views else None))


@step(version=1)
def ask(here: Step, sources: Sequence[Step], spacy: str) -> Facts:
    large = tables.count_rows(*sources) > shards.RAY_MODEL_ROWS
    parts = tables.shard_uris(*sources)
    return shards.map_shards(here, ASKED, parts, partial(_asked, spacy), large=large)


def questions_in(spacy: str, texts: Iterable[str]) -> Iterator[list[Outcome]]:
    """For each text its questions, and why each other sentence has none."""
    split = [[_BRACKETS.sub("", own) for own in split_sentences(text)] for text in texts]
    short = [own for sentences in split for own in sentences if _is_short(own)]
    docs = iter(parsing.pipeline(spacy).pipe(own[:MOST_CHARS] for own in short) if short else ())
    for sentences in split:
        found: list[Outcome] = []
        for own in sentences:
            if _is_short(own):
                found += _of_sentence(own, words_of(next(docs)))
            else:
                found.append(Rejected(f"over {MOST_WORDS} words", own))
        yield found


def _is_short(sentence: str) -> bool:
    return len(sentence.split()) <= MOST_WORDS


def _of_sentence(sentence: str, parsed: Sequence[Word]) -> list[Outcome]:
    found: list[Outcome] = [own | {"sentence": sentence} for own in questions_of(parsed)]
    return found or [Rejected("no rule fits the sentence", sentence)]


def _asked(spacy: str, uri: str) -> Iterator[Outcome]:
    for chunk in tables.batched(tables.shard_rows(uri), 256):
        raw = questions_in(spacy, [row["text"] for row in chunk if not row["parse"]])
        for row in chunk:
            parsed = [Word(*own) for own in msgspec.json.decode(row["parse"] or "[]")]
            found = _of_sentence(row["text"], parsed) if parsed else next(raw)
            for number, own in enumerate(found, 1):
                yield own if isinstance(own, Rejected) else own | {"id": f"{row['id']}+{number}"}


def _texts(layout: Layout, files: dumps.Source) -> Iterator[Outcome]:
    def is_plain(member: Member) -> list[bool]:
        return [member.suffix != "conllu" and examples.is_plain_text(layout, member)]

    if all(each_member(is_plain, files)):
        return _paragraphs(files)
    return each_member(partial(_rows, layout), files)


def _paragraphs(files: dumps.Source) -> Iterator[Outcome]:
    """Read as documents, whose hard-wrapped lines are joined. Else sentences would be cut short."""
    reader = documents.reader(files)
    for block in reader.cut(files):
        for own in reader.parse(block):
            if isinstance(own, Rejected):
                yield own
            elif isinstance(own, dict):
                for number, text in enumerate(filter(None, own["text"].split("\n")), 1):
                    yield {"id": f"{own['id']}#{number}", "text": text}


def _rows(layout: Layout, member: Member) -> Iterator[Outcome]:
    if member.suffix == "conllu":
        for own in read_treebank(member):
            text = "".join(word.form + " " * word.is_spaced for word in own.words).strip()
            parse = msgspec.json.encode([astuple(word) for word in own.words]).decode()
            yield {"id": f"{member.name}:{own.line}", "text": text, "parse": parse}
        return
    for row in examples.member_rows(layout, member):
        yield row if isinstance(row, Rejected) or row["text"] else Rejected("no text", row["id"])


def _views(file: InputFile) -> Iterator[tuple[str, float]]:
    numbers = records.Numbers()
    for record in records.read_records(file, ["views"]):
        yield _key(record.text("title", "page")), numbers.read(record, "views")


def _leads(block: wikipedia.Block) -> Iterator[Row]:
    for page in wikipedia.parse(block, categories=True):
        if isinstance(page, dict):  # a caption or a note may stand above the first paragraph
            paragraphs = (
                own for own in (page["text"] or "").splitlines() if own.rstrip().endswith(".")
            )
            yield page | {"text": None if page["text"] is None else next(paragraphs, "")}


def _selected(wanted: set[str], seen: set[str] | None, pages: Iterator[Row]) -> Iterator[Outcome]:
    for page in pages:
        if page["text"] is None or wanted.isdisjoint(map(_key, page["categories"])):
            yield Rejected("no article of the topics")
        elif seen is not None and _key(page["title"]) not in seen:
            yield Rejected("too few views", page["title"])
        else:
            yield {"id": page["title"], "text": page["text"]}


def _key(title: str) -> str:
    return " ".join(title.replace("_", " ").casefold().split())
