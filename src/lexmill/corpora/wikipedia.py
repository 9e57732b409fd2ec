"""Articles, with their links and categories, from a MediaWiki XML export in any language."""

import codecs
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast
from urllib.parse import quote

import pyarrow as pa
from lxml import etree

from lexmill.corpora.blocks import cut_after
from lexmill.corpora.wikitext import Wiki, clean
from lexmill.formats.archives import Member, each_member
from lexmill.runtime.dumps import Reader
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Aside, Outcome, Output, Rejected

LINK = pa.struct([("start", pa.int32()), ("end", pa.int32()), ("target", pa.string())])
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("id", "title", "url", "text")),
        ("links", pa.list_(LINK)),
        ("categories", pa.list_(pa.string())),
    ]
)
REDIRECTS = pa.schema([("title", pa.string()), ("target", pa.string())])
CATEGORY = "14"

_ROOT = re.compile(rb"<mediawiki[\s>]")
_PAGE_TAG = re.compile(rb"<(/?)page>")
_TARGET = re.compile(r"\[\[:?([^\[\]|]*+)")
_ENCODINGS = {
    b"\xff\xfe": "utf-16",
    b"\xfe\xff": "utf-16",
    b"<\0": "utf-16-le",
    b"\0<": "utf-16-be",
}


@dataclass(frozen=True)
class Site:
    name: str
    url: str
    """What precedes a title in a page's address; empty if the export does not say."""
    wiki: Wiki


class Block(NamedTuple):
    site: Site
    xml: bytes


class _Redirect(NamedTuple):
    title: str
    target: str


def cut(member: Member) -> Iterator[Block]:
    file = member.place
    try:
        blocks = cut_after(_as_utf8(member.stream), b"</page>", file)
        first = last = next(blocks, b"")
        site = _site(first, member)
        for last in itertools.chain([first], blocks):
            if last.endswith(b"</page>"):
                yield Block(site, last)
    except UnicodeError:
        raise UserError(f"{file} is not UTF-16 throughout. Fetch it again.") from None
    if not last.rstrip().endswith(b"</mediawiki>"):
        raise UserError(f"{file} is cut short: it does not end with </mediawiki>. Fetch it again.")
    if b"<page>" in last:
        yield Block(site, last)


def _as_utf8(stream: io.BufferedReader) -> io.BufferedIOBase:
    encoding = _ENCODINGS.get(stream.peek()[:2])
    if encoding is None:
        return stream
    return cast(io.BufferedIOBase, codecs.EncodedFile(stream, "utf-8", encoding))


def _parser() -> Any:
    # Only single elements are parsed, so no DTD is ever seen and no entity can be defined.
    return etree.XMLParser(resolve_entities=False, no_network=True, huge_tree=True)


def _site(head: bytes, member: Member) -> Site:
    file = member.place
    if not _ROOT.search(head, 0, 4096):
        raise UserError(
            f"{file} is not a MediaWiki XML export. Give a dump such as *-pages-articles.xml.bz2."
        )
    start, end = head.find(b"<siteinfo>"), head.find(b"</siteinfo>")
    try:
        xml = head[start:end] + b"</siteinfo>" if start >= 0 else b"<siteinfo/>"
        info = etree.fromstring(xml, _parser())
    except etree.XMLSyntaxError:
        raise UserError(f"{file} has a damaged <siteinfo>. Fetch it again.") from None
    base = info.findtext("base") or ""
    address = re.match(r".*?(/wiki/|title=)|.*/", base)
    host = re.sub(r"\.wikipedia\.org$", "wiki", base.partition("//")[2].partition("/")[0])
    namespaces = {
        space.text.lower(): int(space.get("key"))
        for space in info.iterfind("namespaces/namespace")
        if space.text and re.fullmatch(r"-?\d{1,9}", space.get("key", ""))
    }
    wiki = Wiki(namespaces, capitalises=info.findtext("case") != "case-sensitive")
    return Site(info.findtext("dbname") or host or member.name, address[0] if address else "", wiki)


def parse(block: Block, *, categories: bool = False) -> Iterator[Output]:
    """With `categories`, each category's page is a row too, without a text."""
    parser = _parser()
    redirects = []
    for xml in _pages(block.xml):
        try:
            outcome = _page(etree.fromstring(xml, parser), block.site, categories)
        except etree.XMLSyntaxError:
            outcome = Rejected("malformed page", xml[:300].decode(errors="replace"))
        if isinstance(outcome, _Redirect):
            redirects.append(outcome._asdict())
            yield Rejected("redirect", outcome.title)
        else:
            yield outcome
    yield Aside("redirects", pa.Table.from_pylist(redirects, REDIRECTS))


def _pages(xml: bytes) -> Iterator[bytes]:
    """Each page apart, so that a damaged one, even one that lacks a tag, costs no other."""
    start, at = None, 0
    for tag in _PAGE_TAG.finditer(xml):
        if tag[1]:
            yield xml[at if start is None else start : tag.end()]
        elif start is not None:
            yield xml[start : tag.start()]
        start, at = None if tag[1] else tag.start(), tag.end()
    if start is not None:
        yield xml[start:]


def _page(page: Any, site: Site, takes_categories: bool) -> Outcome | _Redirect:
    parts = {child.tag: child for child in page}  # of several revisions, the last stays
    title, number = page.findtext("title"), page.findtext("id")
    if not title or not number or page.tag != "page":
        return Rejected("malformed page", title or "")
    markup = (parts["revision"].findtext("text") if "revision" in parts else "") or ""
    # Early schemas have no <ns>, and their <redirect> names no target or is absent too.
    if "redirect" in parts or ("ns" not in parts and markup[:9].upper() == "#REDIRECT"):
        target = parts["redirect"].get("title") if "redirect" in parts else None
        link = _TARGET.search(markup)
        return _Redirect(title, target or site.wiki.titles([link[1] if link else ""])[0])
    if "ns" in parts:
        is_article = (parts["ns"].text or "").strip() == "0"
    else:
        is_article = ":" not in title or title.split(":")[0].lower() not in site.wiki.namespaces
    if takes_categories and (page.findtext("ns") or "").strip() == CATEGORY:
        categories = clean(markup, site.wiki, title).categories
        return {"title": title.partition(":")[2], "text": None, "categories": categories}
    if not is_article:
        return Rejected("not an article", title)
    text, links, categories = clean(markup, site.wiki, title)
    if not text.strip():
        return Rejected("no text", title)
    path = quote(title.replace(" ", "_"), safe="/:,;@$!*()")
    return {
        "id": f"{site.name}:{number.strip()}",
        "title": title,
        "url": site.url + path if site.url else None,
        "text": text,
        "links": links,
        "categories": categories,
    }


READER = Reader(SCHEMA, partial(each_member, cut), parse)
