"""Word categories from dictionaries in LIWC's formats, mean concreteness, and RAKE's phrases."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from statistics import fmean

import simplemma

from lexmill.curate.words import WORD, folded, stop_words, words
from lexmill.formats import cells, records
from lexmill.formats.archives import Member, each_member
from lexmill.recipes.narrative.measures import MEASURED
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

PHRASES = 40
_TERM, _RATING = ("dicterm", "word", "term"), ("conc_m", "concreteness", "rating")
_LONGEST_STEM = 40
_MARK = re.compile(r"\W*%\W*")


class Dictionary:
    """The longest phrase wins; then a whole word; then the longest entry that ends in `*`."""

    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        self._entries: dict[str, set[str]] = defaultdict(set)
        for term, category in entries:
            self._entries[" ".join(words(term)) + "*" * term.endswith("*")].add(category.lower())
        self.categories = sorted(set().union(*self._entries.values()))
        self._longest = Counter[str]()
        for first, *rest in (term.split() for term in self._entries if " " in term):
            self._longest[first] = max(self._longest[first], len(rest))

    def count(self, tokens: Sequence[str]) -> Counter[str]:
        counts, at = Counter[str](), 0
        while at < len(tokens):
            sizes = range(min(self._longest[tokens[at]] + 1, len(tokens) - at), 0, -1)
            found = ((n, self._find(" ".join(tokens[at : at + n]))) for n in sizes)
            size, own = next((one for one in found if one[1]), (1, ()))
            counts.update(own)
            at += size
        return counts

    def _find(self, text: str) -> Iterable[str]:
        ends = range(min(len(text), _LONGEST_STEM), text.rfind(" ") + 1, -1)
        terms = itertools.chain([text], (f"{text[:end]}*" for end in ends))
        return next((self._entries[term] for term in terms if term in self._entries), ())


@step(version=1)
def count_categories(
    here: Step, files: Sequence[InputFile], wanted: Sequence[str], stories: Step
) -> Facts:
    """In percent of a story's words."""
    dictionary = Dictionary(each_member(_entries, files))
    if not (known := dictionary.categories):
        raise UserError(f"{files[0]} has no words in categories.")
    for name in map(str.lower, wanted):
        if name not in known:
            raise UserError(f"The dictionaries have no category {name!r}. {suggest(name, known)}")
    count = partial(_categories, dictionary, [name.lower() for name in wanted] or known)
    return shards.map_table(here, MEASURED, stories, count)


@step(version=1)
def rate_concreteness(here: Step, files: Sequence[InputFile], stories: Step) -> Facts:
    if not (ratings := dict(each_member(_ratings, files))):
        raise UserError(f"{files[0]} has no rated words.")
    return shards.map_table(here, MEASURED, stories, partial(_concreteness, ratings))


@step(version=1)
def find_themes(here: Step, stories: Step) -> Facts:
    """Each group's commonest phrases, of the best third in each summary."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for story in tables.read_rows(stories, ["group", "summary"]):
        scores = rake(story["summary"])
        counts[story["group"]].update(p for p, _ in scores.most_common(-(-len(scores) // 3)))
    return {
        "themes": {group: dict(own.most_common(PHRASES)) for group, own in counts.items() if own}
    }


def rake(text: str) -> Counter[str]:
    """Runs between stop words and punctuation, by the sum of their words' degree over frequency."""
    tokens = re.findall(rf"{WORD.pattern}|[^\w\s-]", folded(text))
    phrases = [
        list(run) for is_content, run in itertools.groupby(tokens, _is_content) if is_content
    ]
    sizes = defaultdict(list)
    for phrase in phrases:
        for word in phrase:
            sizes[word].append(len(phrase))
    return Counter({" ".join(own): sum(fmean(sizes[word]) for word in own) for own in phrases})


def _is_content(token: str) -> bool:
    bare = re.sub(r"n't$|'.*", "", token)
    return token[0].isalpha() and bare not in stop_words()


def _categories(
    dictionary: Dictionary, names: Sequence[str], stories: Iterator[Row]
) -> Iterator[Row]:
    for story in stories:
        counts = dictionary.count(tokens := words(story["text"]))
        yield {"story": {f"{name} %": 100 * counts[name] / max(len(tokens), 1) for name in names}}


def _concreteness(ratings: Mapping[str, float], stories: Iterator[Row]) -> Iterator[Row]:
    """A rated pair of words counts once. A word without a rating takes its lemma's."""
    for story in stories:
        tokens, found, at = words(story["text"]), [], 0
        while at < len(tokens):
            if (key := " ".join(tokens[at : at + 2])) not in ratings:
                key = tokens[at] if tokens[at] in ratings else simplemma.lemmatize(tokens[at], "en")
            found += [ratings[key]] if key in ratings else []
            at += 1 + (" " in key)
        yield {"story": {"concreteness": fmean(found)} if found else {}}


def _ratings(member: Member) -> Iterator[tuple[str, float]]:
    for record in records.sound_records(member, _RATING):
        yield folded(record.text(*_TERM)), record.number(*_RATING)


def _entries(member: Member) -> Iterator[tuple[str, str]]:
    """Terms and their categories."""
    is_liwc = any(map(_MARK.fullmatch, member.start.splitlines()))
    return _liwc_entries(member) if is_liwc else _table_entries(member)


def _table_entries(member: Member) -> Iterator[tuple[str, str]]:
    """There is a `category` column, or one for each category."""
    for record in records.sound_records(member, _TERM):
        if "category" in records.keys_of(record):
            names = [record.text("category")]
        else:
            others = (key for key in record.fields if key not in ("", "id", *_TERM))
            names = [key for key in others if _is_marked(record, key)]
        yield from ((record.text(*_TERM), name) for name in names)


def _is_marked(record: records.Record, key: str) -> bool:
    cell = cells.as_text(record.get(key)).lower()
    if cell in ("", "-", "false", "no", "n", "na", "nan"):
        return False
    if cell in ("x", "true", "yes", "y"):
        return True
    try:
        return record.number(key) != 0
    except UserError:
        raise record.error(
            f"the category {key!r} has {cell[:40]!r}. Mark its words with X or 1, or remove the "
            "column."
        ) from None


def _liwc_entries(member: Member) -> Iterator[tuple[str, str]]:
    """The categories' numbers stand between two lines of `%`, and the terms after them."""
    names: dict[int, str] = {}
    marks = 0
    for number, line in records.filled_lines(member):
        if _MARK.fullmatch(line):
            marks += 1
        elif marks == 1 and (named := re.match(r"\s*(\d+)\W+(\w[\w-]*)", line)):
            names[int(named[1])] = named[2]
        elif marks > 1:
            # `(02 134)125/464` and `<of>131/464` look at neighbours. The last is the default.
            plain = re.sub(r"(\([\d ]+\)|<\w+>)\d+/?", " ", line)
            term, *ids = re.split(r"[\s,;]+(?=\d+(?:[\s,;]|$))", plain.strip(" \t,;"))
            if not all(own.isdecimal() and int(own) in names for own in ids):
                raise UserError(f"{member.place}, line {number}: a category is not listed above.")
            yield from ((term, names[int(own)]) for own in ids if words(term))
