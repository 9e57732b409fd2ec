"""What a template leaves in a sentence.

Templates are not expanded from their definitions, which would take MediaWiki and its Lua modules.
The common ones that carry words have a rule here, and `_guess` stands in for the others. Nothing
is computed: `convert` gives the quantity that the editor wrote, without its conversion.
"""

import re
from collections.abc import Callable
from functools import lru_cache

Named = dict[str, str]
Rule = Callable[[list[str], Named], str]
"""From positional and named arguments to wikitext. There are always three positional ones or more,
some perhaps empty. A rule uses none twice, or nesting would multiply the text."""

COMPUTED, PAGE_NAME = "\x03", "\x04"
"""What stands for a number that only MediaWiki could work out, and for the page's title."""

_ARGUMENT = re.compile(r"((?:[^|\[]++|\[\[[^\[\]]*+\]\]|\[)*+)\|")
_KEY = re.compile(r"[\w\s-]++=")
_DIGIT = re.compile(r"\d")
_NOT_WORDS = re.compile(r"[a-z]{2}(-\w+)?|#\w+|[\d.]+(px|em|%)|https?:.*|.*\.[a-z]{3}|\W*")
_CITATION_KEYS = frozenset(["url", "title", "page", "pages", "p", "pp", "loc", "group", "id"])
_MONTHS = "January February March April May June July August September October November December"
_MONTH = dict(zip(map(str, range(1, 13)), _MONTHS.split(), strict=True))
_RANGES = {"-": "–", "–": "–", "x": " × ", "×": " × ", "+/-": " ± ", "±": " ± ", ",": ", "}
_RANGES |= {word + end: f" {word} " for word in ("to", "and", "or", "by") for end in ("", "(-)")}
_UNITS = {"C": "°C", "F": "°F", "C-change": "°C", "F-change": "°F", "acre": "acres"}
_UNITS |= {"sqmi": "sq mi", "sqft": "sq ft", "cuft": "cu ft", "cumi": "cu mi", "sqkm": "km²"}
_UNITS |= {"km2": "km²", "m2": "m²", "km3": "km³", "m3": "m³", "cm3": "cm³", "kph": "km/h"}
_UNITS |= {"PD/km2": "per km²", "PD/sqmi": "per sq mi", "USgal": "US gal", "oilbbl": "barrels"}
_SCALES = {"e3": "thousand ", "e6": "million ", "e9": "billion "}


def _join(separator: str, *parts: str) -> str:
    return separator.join(filter(None, parts))


def _fixed(text: str) -> Rule:
    return lambda args, named: text


def _wrap(before: str, after: str = "") -> Rule:
    return lambda args, named: before + args[0] + after


def _pick(*places: int | str) -> Rule:
    """The first of these arguments that is given."""

    def rule(args: list[str], named: Named) -> str:
        for place in places:
            if value := args[place] if isinstance(place, int) else named.get(place):
                return value
        return ""

    return rule


def _unit(code: str) -> str:
    scale = _SCALES.get(code[:2], "")
    code = code[2:] if scale else code
    return scale + _UNITS.get(code, code)


def _convert(args: list[str], named: Named) -> str:
    args = [*args, "", ""]
    parts, at = [args[0]], 1
    while args[at] in _RANGES:
        parts += [_RANGES[args[at]], args[at + 1]]
        at += 2
    unit, more, small_unit = [*args[at : at + 3], "", ""][:3]
    has_two_units = more[:1].isdigit() and small_unit.isalpha()  # 6 ft 2 in
    rest = f"{more} {small_unit}" if has_two_units else ""
    return _join(" ", "".join(parts), _unit(unit), rest)


def _value(args: list[str], named: Named) -> str:
    error = args[1] if args[1][:1] in ("", "(") else f"±{args[1]}"
    power = f"×10^{named['e']}" if "e" in named else ""
    unit = _join("/", named.get("u") or named.get("ul", ""), named.get("up", ""))
    return _join(" ", args[0] + error + power, unit)


def _fraction(args: list[str], named: Named) -> str:
    if args[2]:
        return f"{args[0]} {args[1]}/{args[2]}"
    return f"{args[0]}/{args[1]}" if args[1] else f"1/{args[0]}"


def _date(args: list[str], named: Named) -> str:
    year, month, day = args[0], _MONTH.get(args[1].lstrip("0"), args[1]), args[2].lstrip("0")
    if day and (named.get("df", "").lower() == "us" or "mf" in named):
        return f"{month} {day}, {year}"
    return _join(" ", day, month, year)


def _as_of(args: list[str], named: Named) -> str:
    words = "" if "bare" in named else "Since" if "since" in named else "As of"
    words = words.lower() if "lc" in named else words
    return named.get("alt") or _join(" ", words, _date(args, named))


def _glossed(args: list[str], named: Named) -> str:
    words = [word for word in args[:4] if word]
    return f"{words[0]} ({', '.join(words[1:])})" if words[1:] else "".join(words)


def _sounds(args: list[str], named: Named) -> str:
    labels = ("lang", "pron", "local", "also", "US", "UK", "CA", "AU", "NZ")
    return "/" + "".join(sound for sound in args if sound not in labels).replace("_", " ") + "/"


def _transcription(args: list[str], named: Named) -> str:
    return f"[{args[1]}]" if args[1] and re.fullmatch("[a-z]{2,3}", args[0]) else args[0]


def _coordinates(args: list[str], named: Named) -> str:
    if named.get("display") in ("title", "t"):
        return ""
    text = "|".join(arg for arg in args[:8] if arg and ":" not in arg)
    halves = re.findall(r"(?<![\d.])([\d.|]{1,40})\|([NSEW])", text)
    angles = [
        "".join(map(str.__add__, numbers.strip("|").split("|"), "°′″")) + side  # noqa: RUF001
        for numbers, side in halves
    ]
    return " ".join(angles) or text.replace("|", ", ")


def _quotation(args: list[str], named: Named) -> str:
    return f"\n\n{named.get('text') or named.get('quote') or args[0]}\n\n"


def _guess(args: list[str], named: Named) -> str:
    """An unknown template most likely shows its linked argument, or else its longest words."""
    if not _CITATION_KEYS.isdisjoint(named):
        return ""
    words = [arg for arg in args if not _NOT_WORDS.fullmatch(arg)]
    return max(words, key=lambda arg: ("[[" in arg, not _DIGIT.match(arg), len(arg)), default="")


# Names are separated by commas, in lower case.
_RULES: dict[str, Rule] = {
    "nowrap,nobr,avoid wrap,small,smaller,big,larger,sup,sub,em,strong,code,var,math,mvar,abbr,"
    "tooltip,vanchor,visible anchor,sc,smallcaps,small caps,nobold,noitalic,unicode,not a typo,"
    "notatypo,formatnum,lc,uc,ucfirst,lcfirst,nts,linktext,keypress,key press,sic,railgauge,"
    "track gauge,ipalink,ipa link,citation needed span,clarify span,ilq,"
    "jis2004フォント,ruby,ルビ,flag,flagcountry,flagu": _pick(0),
    "format price,formatprice": _pick(0),
    "lang,langx,script,color,colour,fontsize,resize,w,url,annotated link": _pick("text", 1, 0),
    "transl,transliteration,tlit,wikt-lang": _pick(2, 1),
    "ill,ill2,illm,interlanguage link,interlanguage link multi,仮リンク": _pick("lt", "label", 0),
    "interlang": _pick(2, 1, 0),
    "zh": _pick(0, "c", "t", "s", "p"),
    "convert,cvt": _convert,
    "val": _value,
    "frac,sfrac,fraction,分数": _fraction,
    "birth date,death date,birth date and age,death date and age,start date,end date,dts,"
    "start date and age,date": _date,
    "birth year and age,death year and age": _pick(0),
    "生年月日と年齢,死亡年月日": lambda args, named: "".join(
        number + unit for number, unit in zip(args, "年月日", strict=False) if number
    ),
    "as of,asof": _as_of,
    "nihongo,nihongo3,nihongo foot": _glossed,
    "nihongo2": _pick(0),
    "読み仮名,読み仮名 ruby不使用": lambda args, named: f"{args[0]}（{args[1]}）",  # noqa: RUF001
    "ipa": _transcription,
    "ipac-en": _sounds,
    "ipablink,ipa2": _wrap("[", "]"),
    "ipaslink": _wrap("/", "/"),
    "angbr,angbr ipa,angle bracket,vr": _wrap("⟨", "⟩"),
    "respell": lambda args, named: _join("-", *args).replace("-_-", " "),
    "chem": lambda args, named: "".join(args),
    "chem2": lambda args, named: re.sub(r"[_^{}\\]", "", args[0]),
    "su": lambda args, named: named.get("p", "") + named.get("b", ""),
    "nuclide": lambda args, named: _join("-", *args[:2]),
    "mp,mpl": lambda args, named: "".join(args[:2]),
    "coord,ウィキ座標度分秒": _coordinates,
    "quote,blockquote,quotation,cquote,bquote": _quotation,
    "harvtxt": lambda args, named: _join(" ", *args),
    "bibleref,bibleref2,bibleverse,bible verse": lambda args, named: _join(" ", *args[:3]),
    "section link,slink": lambda args, named: _join(" § ", *args),
    "sclass": lambda args, named: f"{args[0]}-class {args[1]}",
    "ship": lambda args, named: _join(" ", *args[:2]),
    "circa,c.,ca": lambda args, named: _join(" ", "c.", _join("–", *args[:2])),
    "floruit,fl.": lambda args, named: _join(" ", "fl.", _join("–", *args[:2])),
    "music": lambda args, named: {"flat": "♭", "sharp": "♯", "natural": "♮"}.get(args[0], ""),
    "e": _wrap("×10^"),
    "née,nee": _wrap("née "),
    "isbn,isbn2": _wrap("ISBN "),
    "us$,usd": _wrap("US$"),
    "cad": _wrap("CA$"),
    "aud": _wrap("A$"),
    "jpy,cny,¥": _wrap("¥"),
    "gbp,£": _wrap("£"),
    "eur,euro,€": _wrap("€"),
    "inr": _wrap("₹"),
    "currency": lambda args, named: _join(" ", *args[:2]),
    "solar mass": _wrap("", " M☉"),
    "solar radius": _wrap("", " R☉"),
    "solar luminosity": _wrap("", " L☉"),
    "nbsp,nbs,sp,space,spaces,thinsp,pad,pb,br": _fixed(" "),
    "snd,snds,spnd,spaced ndash,spaced en dash,dash": _fixed(" – "),
    "ndash,endash,en dash,--": _fixed("–"),
    "mdash,emdash,em dash": _fixed("—"),
    "dot,·,•,middot": _fixed(" · "),
    # As entities, so that they are not taken for markup.
    "',`,okina": _fixed("&#39;"),
    "'s": _fixed("&#39;s"),
    "' \",'\"": _fixed('&#39;"'),
    "\" ',\"'": _fixed('"&#39;'),
    "!": _fixed("&#124;"),
    "=": _fixed("&#61;"),
    "eqm": _fixed("⇌"),
    "inflation,inflation/year,inflation-year,#expr,age,year,currentyear,pop density,"
    "un population": _fixed(COMPUTED),
    "pagename": _fixed(PAGE_NAME),
    "pi": _fixed("π"),
    "extinct": _fixed("†"),
}
_BY_NAME = {name: rule for names, rule in _RULES.items() for name in names.split(",")}
_BY_NAME |= {
    name.lower(): _wrap(f"{name} ")
    for name in ("HMS", "HMAS", "HMNZS", "USS", "RMS", "SS", "MV", "ISSN", "OCLC")
}
_FAMILIES = {"lang-": _pick(0, "text"), "script/": _pick(0), "ipa-": _wrap("[", "]")}
_SILENT = re.compile(
    r"#|(cite|citation|sfn|harv|efn|ref|cref|note|infobox|flag|legend|webarchive|wayback|anchor"
    r"|clarify|inflation|portal|audio|color |colorbox|defaultsort|displaytitle|in lang|要)"
    r"|(r|rp|cn|fact|main|see also|further|when|who|which|dead link|doi|pmid|youtube|0|いつ|誰)$"
    r"|.*( needed| inline| icon| sign|記号|link)$|.*/"
)


@lru_cache(maxsize=4096)
def rule_for(name: str) -> Rule | None:
    """None for citations, infoboxes, maintenance tags and others that hold no words of the text."""
    name = name.strip().lower().replace("_", " ").removeprefix("template:")
    if name in _BY_NAME:
        return _BY_NAME[name]
    for start, rule in _FAMILIES.items():
        if name.startswith(start):
            return rule
    if name.endswith("範囲"):  # a maintenance tag around the words that it doubts
        return _pick(0)
    return None if _SILENT.match(name) else _guess


def is_known(rule: Rule) -> bool:
    return rule is not _guess


def render(rule: Rule, arguments: str) -> str:
    """`arguments` is what follows the template's name, with inner templates already rendered."""
    args, named = [], {}
    for part in _ARGUMENT.findall(arguments + "|") if "[[" in arguments else arguments.split("|"):
        if "=" in part and _KEY.match(part):
            key, _, value = part.partition("=")
            named[key.strip()] = value.strip()
        else:
            args.append(part.strip())
    args += [""] * (3 - len(args))
    if named:
        args[:3] = [named.get(key, arg) for key, arg in zip("123", args, strict=False)]
    return rule(args, named)
