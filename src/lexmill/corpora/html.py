"""The main text of a web page.

A page with one clear body of running text is read here. Any other (a shop, a forum, a list) goes
to trafilatura, which knows more kinds of page and takes about ten times as long.
"""

import re
import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from html import unescape
from types import ModuleType

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

MIN_PROSE_LINE, MIN_BODY, LONG_BODY = 60, 400, 2000  # characters, weighted by `_size`
# Building a tree is quadratic in its depth, so pages past these limits are read without one.
MAX_TAGS, MAX_BYTES, MAX_DEPTH = 40_000, 8 << 20, 250

_UNSEEN = {"script", "style", "noscript", "template", "svg", "iframe", "object", "video", "audio"}
_UNSEEN |= {"select", "textarea", "button", "dialog", "nav", "aside", "footer", "figcaption", "rt"}
# trafilatura would discard these too, and is a third faster without them.
_BALLAST = 'script:not([type*="ld+json"]), style, svg, link, meta, select, nav, aside, footer'
_BALLAST += ", img, source, input, :is(span, i, a):empty"
_PARAGRAPHS = {"p", "li", "ul", "ol", "dl", "dd", "dt", "blockquote", "pre"}
_PARAGRAPHS |= {"h1", "h2", "h3", "h4", "h5", "h6", "br"}
_BLOCKS = _PARAGRAPHS | {"div", "main", "article", "section", "header", "figure", "form", "hr"}
_BLOCKS |= {"table", "tr", "td", "th", "center", "address", "details", "summary", "fieldset"}
_FOREIGN = re.compile("comment|footer|related|recommend|cookie|consent|popup|modal|<hidden>")
_FURNITURE = re.compile(
    rf"{_FOREIGN.pattern}|sidebar|share|sharing|social|newsletter|subscri|signup|promo|advert"
    r"|sponsor|caption|credit|byline|author|breadcrumb|pagination|menu|<(?:figure|header|form|h1)>"
    r"|(?<![a-z])(?:ads?|nav|tags|meta|bio|date)(?![a-z])"
)
_is_furniture = lru_cache(1024)(_FURNITURE.search)  # boxes repeat their names
_FORMATTING = rb"(?=[bcefinstuBCEFINSTU])(?i:b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)"
_STYLED = re.compile(rb"<%b[\s/]" % _FORMATTING)
_ANY_FORMATTING = re.compile(rb"<(/?)%b(?=[\s/>])" % _FORMATTING)
_CODE = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style)\b.*?(?:</\1[^<>]*>|\Z)", re.I | re.S)
_TAG = re.compile(r"<[/!?]?([a-z][a-z0-9]*+)[^<>]*+>", re.I)

_Mark = tuple[int, int, str]  # a box's start, end and names: the box itself would make a cycle


@dataclass(slots=True, eq=False)
class _Box:
    """A block element and its ancestors."""

    tag: str
    node: LexborNode
    parent: "_Box | None"
    start: int  # it holds the page's lines from `start` to `end`
    end: int = 0
    furniture: tuple[_Mark, ...] | None = None


_Line = tuple[str, int, _Box]  # the text, how much of it is prose, the innermost box


def main_text(html: str) -> str:
    """The page's main text, one paragraph a line; empty if it has none."""
    found = _text_or_tree(html)
    if isinstance(found, str):
        return found
    for node in reversed(found.css(_BALLAST)):
        node.decompose()
    extract = _trafilatura().extract
    try:
        text = extract(found.html, fast=True, include_comments=False) or ""
    except Exception:  # one odd page must not end a crawl
        text = _without_tree(html)
    return "\n".join(filter(None, map(str.strip, text.splitlines())))


@cache
def _trafilatura() -> ModuleType:
    """Takes 0.4 s to import, and warns that it could not download through a SOCKS proxy."""
    with warnings.catch_warnings(action="ignore"):
        import trafilatura
    return trafilatura


def clear_body(html: str) -> str | None:
    """The main text, or None for a page that needs trafilatura."""
    return found if isinstance(found := _text_or_tree(html), str) else None


def _text_or_tree(html: str) -> str | LexborHTMLParser:
    data = html.encode(errors="replace")  # bytes are quicker to scan
    if len(data) > MAX_BYTES or data.count(b"<") > MAX_TAGS:
        return _without_tree(html)
    if len(_STYLED.findall(data)) > 50:
        # Each one left open is copied into every later paragraph. A span is not.
        data = _ANY_FORMATTING.sub(rb"<\1span", data)
    tree = LexborHTMLParser(data, options=LexborDocumentOptions.WO_EVENTS)
    if tree.body is None:
        return tree
    page, reader = _Box("body", tree.body, None, 0), _Reader()
    try:
        reader.read(tree.body.first_child, page, 0, False)
    except RecursionError:
        return _without_tree(html)
    page.end = reader.end_line(page)
    return _choose(reader.lines) or tree


class _Reader:
    """Cuts a tree into lines, and leaves out those that are mostly links."""

    def __init__(self) -> None:
        self.lines: list[_Line] = []
        self._parts: list[str] = []
        self._links: list[str] = []

    def read(self, node: LexborNode | None, box: _Box, depth: int, linked: bool) -> None:
        """Takes in a node and its later siblings."""
        if depth > MAX_DEPTH:
            raise RecursionError
        parts, lines = self._parts, self.lines
        while node is not None:
            tag = node.tag
            if tag == "-text":
                if (text := node.text_content) and (parts or not text.isspace()):
                    parts.append(text)
                    if linked:
                        self._links.append(text)
            elif tag in _BLOCKS:
                start = self.end_line(box) if parts else len(lines)
                if (child := node.first_child) is not None:
                    inner = _Box(tag, node, box, start)
                    self.read(child, inner, depth + 1, linked)
                    inner.end = self.end_line(inner) if parts else len(lines)
            elif tag not in _UNSEEN and (child := node.first_child) is not None:
                self.read(child, box, depth + 1, linked or (tag == "a" and "href" in node.attrs))
            node = node.next

    def end_line(self, box: _Box) -> int:
        """Returns the number of lines so far."""
        if len(self._parts) > len(self._links) and (text := _join(self._parts)):
            linked = len(_join(self._links)) / len(text)
            own = int(_size(text) * (1 - linked))
            if linked < 0.8:
                self.lines.append((text, own if own >= MIN_PROSE_LINE and linked < 0.5 else 0, box))
        self._parts.clear()
        self._links.clear()
        return len(self.lines)


def _join(parts: list[str]) -> str:
    return " ".join("".join(parts).split())


def _size(text: str) -> int:
    """A Chinese character, three bytes long, counts as two Latin letters."""
    return (len(text) + len(text.encode())) // 2


def _names(box: _Box) -> str:
    """The words that say what a box is for."""
    given = box.node.attributes
    hidden = "hidden" in given or "display:none" in (given.get("style") or "").replace(" ", "")
    return f"<{box.tag}> {given.get('class')} {given.get('id')} {'<hidden>' * hidden}".lower()


def _furniture(box: _Box) -> tuple[_Mark, ...]:
    """Those of a box and its ancestors whose markup says that they are not the main text."""
    if box.furniture is None and box.parent:
        names = _names(box)
        own = ((box.start, box.end, names),) if _is_furniture(names) else ()
        box.furniture = _furniture(box.parent) + own
    return box.furniture or ()


def _with_twins(core: _Box, others: list[_Box]) -> _Box | None:
    """Adverts cut an article into neighbours of one class. Further apart, they are posts: None."""
    name = core.node.attributes.get("class")
    twins = [box for box in others if name and box.node.attributes.get("class") == name]
    body = core
    for _ in range(3):
        if all(body.start <= twin.start < body.end for twin in twins):
            return body
        body = body.parent if body.parent and body.tag != "article" else body
    return None


def _choose(lines: list[_Line]) -> str | None:
    """The text of the box with the most prose, if nothing else could be the page's point."""
    scores: Counter[_Box] = Counter()
    for _, prose, box in lines:
        if prose:
            doubt = 3 ** len(_furniture(box))
            while box.parent and box.tag in _PARAGRAPHS:
                box = box.parent
            scores[box] += prose // doubt
    if not scores:
        return None
    core = scores.most_common(1)[0][0]
    wrappers = set(_furniture(core))  # an article may sit in a form, or in a "has-sidebar" box
    for start, end, names in wrappers:
        if _FOREIGN.search(names) and all(line[2].tag != "h1" for line in lines[start:end]):
            return None  # perhaps a long comment or a cookie notice

    def content(part: Iterable[_Line]) -> list[_Line]:
        return [line for line in part if wrappers.issuperset(_furniture(line[2]))]

    body = _with_twins(core, [box for box in scores if wrappers.issuperset(_furniture(box))])
    if body is None:
        return None
    kept = content(lines[body.start : body.end])
    text, prose = "\n".join(line[0] for line in kept), sum(line[1] for line in kept)
    # A short body may be the blurb of a product or of a list, so it must stand out more.
    least_share, most_rival = (0.5, 0.5) if prose >= LONG_BODY else (0.6, 0.3)
    if prose < max(MIN_BODY, least_share * _size(text)):
        return None
    rest = lines[: body.start] + lines[body.end :]
    if sum(line[1] for line in content(line for line in rest if line[1])) > most_rival * prose:
        return None
    # The first sum spares most pages a look at their menus' names.
    small = _bulk(rest) <= prose or _bulk(content(rest)) <= prose
    return text if small else None


def _bulk(lines: list[_Line]) -> int:
    return _size("".join(line[0] for line in lines))


def _without_tree(html: str) -> str:
    """The lines that are long enough to be prose."""
    html = " ".join(_CODE.sub("", html.encode(errors="replace").decode()).split())
    text = _TAG.sub(lambda tag: "\n" * (tag[1].lower() in _BLOCKS), html)
    lines = (" ".join(unescape(line).split()) for line in text.split("\n"))
    return "\n".join(line for line in lines if _size(line) >= MIN_PROSE_LINE)
