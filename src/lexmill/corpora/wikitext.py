"""Wikitext to plain text, with the places of its links, and its categories.

Each pass is linear in the text. Repeats are possessive, and a pattern that fails stops at the next
opening mark or at a fixed depth, so no character is scanned more than a few times.
"""

import html
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from lexmill.corpora import templates

# XML forbids control characters, so they are free to mark things. _HOLE is where something was
# removed, and _STOP ends a link's trail. Literal marks hide one for one, which keeps offsets true.
_HOLE, _STOP = "\x01", "\x02"
_HIDDEN = dict(zip("[]{}|<>'=&*#:", map(chr, range(0x0E, 0x1B)), strict=True))
_HIDE = str.maketrans(_HIDDEN)
_BLANK = " \r" + _HOLE
_GAP = " ,;:、，；：" + _HOLE  # noqa: RUF001
_OPENERS, _CLOSERS, _ENDS = frozenset("(（「"), ")）」", ".。!?"  # noqa: RUF001


def _nested(opening: str, closing: str, depth: int) -> str:
    """A pattern for what lies between doubled brackets, which may nest to this depth."""
    a, b = re.escape(opening), re.escape(closing)
    plain = f"[^{a}{b}]"
    single = f"{a}{plain}*+{b}(?={b}{b}|[^{b}])|{a}(?!{a})|{b}(?!{b})"
    inner = f"{a}{a}{_nested(opening, closing, depth - 1)}{b}{b}|" if depth else ""
    return f"{plain}*+(?:(?:{inner}{single}){plain}*+)*+"


_LITERAL = ["nowiki", "pre", "math", "chem", "ce", "syntaxhighlight", "source"]
_DROPPED = "ref|references|gallery|table|imagemap|timeline|score|hiero|graph|mapframe|inputbox"
_DROPPED += "|includeonly|templatedata|categorytree|indicator|rt|rp|style|script"
_BLOCKS = "div|p|blockquote|center|poem|[uod]l|li|d[dt]|h[1-6r]|tr|caption"
_INLINE = "span|su[bp]|small|big|[biusq]|em|strong|code|tt|var|samp|kbd|abbr|cite|font|ins|del|dfn"
_INLINE += "|strike|ruby|rb|bdi|wbr|mark|time|t[dh]|noinclude|onlyinclude|section|templatestyles"
_OPAQUE = "|".join([_DROPPED, *_LITERAL])
_OPENING = re.compile(rf"<(?:!--|((?i:{_OPAQUE}))(?:[\s/][^<>]*+)?>)", re.ASCII)
_CLOSING = {name: re.compile(rf"</(?i:{name})\s*+>") for name in _OPAQUE.split("|")}
_CLOSING[""] = re.compile(r"-->|\Z")
_TAG = re.compile(rf"</?(?i:(br)|({_BLOCKS})|{_INLINE}|{_OPAQUE})(?:[\s/][^<>]*+)?>")
_TEMPLATE = re.compile(r"\{\{(?i:template:)?([^{}|:]*+)[|:]?(" + _nested("{", "}", 24) + r")\}\}")
_SENTENCE = re.compile(r"(?:\[\[[^\[\]]*+\]\]|[^.。]|\.(?![ \x01]++[^a-z0-9]|$))*+[.。]?")
_COMPUTED_ASIDE = re.compile(rf"\([^()\n{templates.COMPUTED}]*+{templates.COMPUTED}[^()\n]*+\)")
_TABLE_MARK = re.compile(rf"\n[ :{_HOLE}]*+(?:(\{{\|)|\|\}})")
_PREFIXED = re.compile(r"\[\[([^\[\]|:\n]*+):(" + _nested("[", "]", 3) + r")\]\]")
_EXTERNAL = re.compile(
    r"\[(?:https?:|ftp:)?//[^\s\[\]]*+ *+((?:[^\[\]\n]++|\[\[[^\[\]]*+\]\])*+)\]"
)
_SWITCH = re.compile(r"__(?:[A-Z]++(?:_[A-Z]++)?|目次\w{0,3})__")
_ENTITY = re.compile(r"&#?\w{1,8};")
_SPACES = re.compile("  +")
_QUOTES = re.compile("'''?")
_SECTION = re.compile("#.*")
_WORD = re.compile(r"\w")
# A trail is lower-case letters of the scripts that put spaces between words.
_TRAIL = "a-z\xdf-\xf6\xf8-\u024f\u03ac-\u03ce\u0430-\u045f\u0491\u0561-\u0586\u05d0-\u05ea"
_TRAIL += "\u0621-\u064a\u0900-\u0963\u10d0-\u10f0"
_LABEL = r"[^\[\]]*+(?:\[[^\[\]]*+\][^\[\]]*+)*+"
_LINK = re.compile(rf"\[\[([^\[\]|\n]*+)(?:\]\]|\|({_LABEL})\]\])([{_TRAIL}]*+)")
_STRAY = re.compile(rf"\[\[+|\]\]+|{_STOP}")
_MEDIA = re.compile(r"\.(?i:jpe?g|png|svg|gif|tiff?|web[mp]|og[gva]|wav|mp3|pdf|djvu) *+$")
_LANGUAGE = re.compile(r"[a-z]{2,3}(?:-[a-z-]++)?|simple")
_ELSEWHERE = re.compile(
    r"[bcdmnqsvw]|wik(?:t|tionary|ipedia|isource|iquote|ibooks|inews|iversity|ivoyage|ispecies"
    r"|idata)|commons|meta|species|voy|mw|doi|hdl|wp|media|special|help|user|template|project"
    r"|talk|portal|foundation|iarchive|gutenberg|arxiv"
)
_ALIASES = {"file": 6, "image": 6, "category": 14, "カテゴリ": 14}


@dataclass(frozen=True)
class Wiki:
    namespaces: dict[str, int]
    """By local name, in lower case."""
    capitalises: bool = True

    def titles(self, targets: list[str]) -> list[str]:
        """The pages that links lead to. All at once, which is faster than one by one."""
        text = _shown("\n".join(targets)).replace("_", " ").replace("\u200e", "")
        text = _SPACES.sub(" ", _SECTION.sub("", text).replace(_STOP, ""))
        titles = list(map(str.strip, text.split("\n"))) if targets else []
        if not self.capitalises:
            return titles
        return [t if t < "a" else _capital(t[0]) + t[1:] for t in titles]


@lru_cache(maxsize=4096)
def _capital(letter: str) -> str:
    """MediaWiki leaves ß and Georgian letters as they are."""
    capital = letter.upper()
    return letter if len(capital) > 1 or "\u10d0" <= letter <= "\u10ff" else capital


class Article(NamedTuple):
    text: str
    """One paragraph, heading or list item a line."""
    links: list[tuple[int, int, str]]
    categories: list[str]


def clean(markup: str, wiki: Wiki, title: str = "") -> Article:
    categories: list[str] = []
    text = _without_opaque(markup)
    text = _without_tables("\n" + _TEMPLATE.sub(_template, text))
    text = text.replace(templates.PAGE_NAME, title[:255])
    text = _PREFIXED.sub(lambda match: _prefixed(match, wiki, categories), text)
    text = _TAG.sub(lambda tag: " " if tag[1] else "\n\n" if tag[2] else "", text)
    text = _EXTERNAL.sub(lambda link: link[1] or _HOLE, text)
    text = _QUOTES.sub("", text)
    if templates.COMPUTED in text:
        text = "\n".join(map(_without_computed, text.split("\n")))
    text = _SWITCH.sub("", text) if "_" in text else text
    if "{" in text or "}" in text:
        text = text.replace("{{", "").replace("}}", "")
    if "&" in text:
        text = _ENTITY.sub(lambda entity: _character(entity[0]), text)
    text, links = _linked(_paragraphs(text.replace("\xa0", " ").replace("\t", " ")), wiki)
    categories = list(dict.fromkeys(filter(None, wiki.titles(categories))))
    return Article(_shown(text), links, categories)


def _without_computed(line: str) -> str:
    """Drops the brackets, or else the sentence, around each number that we cannot work out."""
    if templates.COMPUTED not in line:
        return line
    sentences = _SENTENCE.findall(_COMPUTED_ASIDE.sub(_HOLE, line))
    return "".join(sentence for sentence in sentences if templates.COMPUTED not in sentence)


def _shown(text: str) -> str:
    for mark, hidden in _HIDDEN.items():
        if hidden in text:
            text = text.replace(hidden, mark)
    return text


def _without_opaque(text: str) -> str:
    """Settles comments, and the tags whose content is not wikitext of the article's body."""
    parts, at = [], 0
    unclosed = set()  # a second search for the same missing tag would make the time quadratic
    while opening := _OPENING.search(text, at):
        start, end = opening.span()
        parts.append(text[at:start])
        name, at = (opening[1] or "").lower(), end
        if text[end - 2] != "/" and name not in unclosed:
            if closing := _CLOSING[name].search(text, end):
                at = closing.end()
                if name in _LITERAL and (name == "nowiki" or _within_line(text, start, at)):
                    parts.append(" ".join(text[end : closing.start()].split()).translate(_HIDE))
                    continue
            else:
                unclosed.add(name)
        if name == "nowiki":
            parts.append(_STOP if text.endswith("]]", 0, start) else "")
        elif name and text[start - 1] in " (（":  # noqa: RUF001
            parts.append(_HOLE)
    return "".join(parts) + text[at:]


def _within_line(text: str, start: int, end: int) -> bool:
    before = text[max(start - 6, 0) : start].rpartition("\n")[2]
    after = text[end : end + 6].partition("\n")[0]
    return bool(before.strip(" :") or after.strip(" .,"))


def _template(match: re.Match[str]) -> str:
    rule = templates.rule_for(match[1][:60])
    if rule is None or not (templates.is_known(rule) or _stands_as_word(match)):
        return "" if match.string.endswith((".", "。"), 0, match.start()) else _HOLE
    arguments = match[2]
    if "{{" in arguments:
        arguments = _TEMPLATE.sub(lambda m: _template(m).replace("=", _HIDDEN["="]), arguments)
    return templates.render(rule, arguments) or _HOLE


def _stands_as_word(match: re.Match[str]) -> bool:
    """In any language, notes cling to the word or stop before them, and boxes end their line."""
    text, (start, end) = match.string, match.span()
    if text[end : end + 3].lstrip(" ")[:1] in ("", "\n", "{") or "\n" in match[0]:
        return False
    before = text[start - 1] if start else " "
    unspaced = "\u0e00" <= before <= "\u0eff" or "\u3040" <= before <= "\u9fff"
    return unspaced or before in " \n([\"'“«/-–—*（「『、"  # noqa: RUF001


def _without_tables(text: str) -> str:
    if "{" not in text:
        return text
    starts: list[int] = []
    tables: list[tuple[int, int]] = []
    for mark in _TABLE_MARK.finditer(text):
        if mark[1]:
            starts.append(mark.start())
        elif starts:
            start = starts.pop()
            while tables and tables[-1][0] > start:
                tables.pop()
            tables.append((start, mark.end()))
    edges = [0, *(edge for table in tables for edge in table), len(text)]
    return "\n\n".join(text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))


def _prefixed(match: re.Match[str], wiki: Wiki, categories: list[str]) -> str:
    """A link with a colon. Only a link to an article is left for `_linked`."""
    prefix, rest = match.groups()
    if shown := not prefix.strip():  # a leading colon makes any link an ordinary one
        prefix, colon, after = rest.partition(":")
        if not colon or "|" in prefix:
            return f"[[{rest}]]"
        rest = after
    target, _, label = rest.partition("|")
    key = prefix.strip().lower().replace("_", " ")
    namespace = wiki.namespaces.get(key) or _ALIASES.get(key)
    language = not namespace and target[:1] != " " and _LANGUAGE.fullmatch(prefix)
    elsewhere = _ELSEWHERE.fullmatch(key) and (len(key) > 1 or target[:1] != " ")
    if not shown:
        if namespace == 14:
            if templates.COMPUTED not in target:
                categories.append(html.unescape(target).replace(_HOLE, "").replace("\n", " "))
            return _HOLE
        # The dump does not list aliases, but a file's name gives it away.
        is_file = namespace == 6 or (namespace != -2 and _MEDIA.search(target))
        if is_file or (language and not elsewhere and not label):
            return _HOLE
    if namespace or language or elsewhere:
        return label or target
    return f"[[{prefix}:{rest}]]"


@lru_cache(maxsize=1024)
def _character(entity: str) -> str:
    character = html.unescape(entity)
    return " " if character.isspace() else character.replace("\xad", "").translate(_HIDE)


def _paragraphs(text: str) -> str:
    """Drops list marks, rows of unclosed tables, and the headings of sections left empty."""
    parts: list[str] = []
    headings: list[tuple[int, str]] = []
    in_paragraph = False
    for line in text.split("\n"):
        line = line.strip(_BLANK)
        first = line[:1]
        follows, in_paragraph = in_paragraph, False
        if first in "|!" or line[:2] == "{|":
            continue
        level = len(line) - len(line.lstrip("=")) if first == "=" == line[-1] else 0
        if level:
            line = line.strip("= ")
        elif first in "*#:;,":
            line = line.lstrip("*#" + _GAP)
        if _HOLE in line:
            line = _mended(line)
        if "  " in line:
            line = _SPACES.sub(" ", line)
        if not line[:1].isalnum() and not _WORD.search(line):
            continue
        if level:
            headings = [*(old for old in headings if old[0] < level), (level, line)][-6:]
            continue
        if headings:
            parts += [f"\n{heading}" for _, heading in headings]
            headings = []
        in_paragraph = first not in "*#:;"
        parts += [" " if follows and in_paragraph else "\n", line]
    return "".join(parts)[1:]


def _mended(line: str) -> str:
    """Closes holes, along with the brackets and separators that they leave without a purpose."""
    parts: list[str] = []
    gap = ""  # the separators since the last words
    for piece in line.split(_HOLE):
        words = piece.lstrip(_GAP)
        if words and parts and parts[-1] in _OPENERS and words[0] in _CLOSERS:
            parts.pop()
            gap = parts.pop() if parts and not parts[-1].strip(_GAP) else ""
            piece = words[1:]
            words = piece.lstrip(_GAP)
        gap = gap[:8] + piece[: len(piece) - len(words)]
        if not words:
            continue
        if parts and parts[-1] not in _OPENERS and words[0] not in _CLOSERS + _ENDS:
            parts += filter(None, [gap.strip()[:1] + " " * (" " in gap)])
        kept = words.rstrip(_GAP)
        gap = words[len(kept) :]
        if kept[-1] in _OPENERS:  # apart from its space, so that both can be taken back
            head = kept[:-1].rstrip(_GAP)
            parts += filter(None, [head, kept[len(head) : -1], kept[-1]])
        else:
            parts.append(kept)
    return "".join(parts) + (":" if ":" in gap else "")


def _linked(text: str, wiki: Wiki) -> tuple[str, list[tuple[int, int, str]]]:
    pieces = _LINK.split(text)
    between, targets = pieces[::4], pieces[1::4]
    rest = "".join(between)
    if _STOP in rest or ("[" in rest and "[[" in rest) or ("]" in rest and "]]" in rest):
        between = [_STRAY.sub("", piece) for piece in between]
    written = zip(targets, pieces[2::4], pieces[3::4], strict=True)
    labels = [(label or target) + trail for target, label, trail in written]
    words = list(map(str.strip, labels))
    if words != labels:
        _move_spaces_out(labels, between)
    parts = between + words
    parts[::2], parts[1::2] = between, words
    ends = list(accumulate(map(len, parts)))
    spans = zip(ends[::2], ends[1::2], wiki.titles(targets), strict=False)
    return "".join(parts).replace(_STOP, " "), [s for s in spans if s[2] and s[0] < s[1]]


def _move_spaces_out(labels: list[str], between: list[str]) -> None:
    for at, label in enumerate(labels):
        if label[:1] == " " and between[at][-1:].strip():
            between[at] += " "
        if label[-1:] == " " and between[at + 1][:1].isalnum():
            between[at + 1] = " " + between[at + 1]
