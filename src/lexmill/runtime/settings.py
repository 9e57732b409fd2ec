"""Settings: frozen dataclasses, changed by dotted keys from the command line or a YAML file."""

import dataclasses
import itertools
import re
import typing
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

import msgspec
import yaml

from lexmill.runtime import reading, storage
from lexmill.runtime.errors import UserError, suggest

Count = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(ge=1)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Names = tuple[str, ...]
Precision = Literal["auto", "fp32", "bf16", "fp16"]

MAX_CHARS, MAX_VALUES, MAX_DEPTH = 1 << 20, 100_000, 20
"""Of a file of settings."""


def placement[T](default: T) -> T:
    """Declares a field that says where or how work runs. It stays out of a step's hash."""
    return _field(default, {"placement": True})


def added[T](default: T) -> T:
    """Declares a field that stored runs do not know. At its default, it leaves their hashes be."""
    return _field(default, {"unhashed": default})


def _field[T](default: T, metadata: dict[str, Any]) -> T:
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)  # type: ignore[return-value]
    return dataclasses.field(default=default, metadata=metadata)


def parse_assignments(words: Iterable[str]) -> dict[str, str]:
    """Reads `key=value` words."""
    pairs = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals:
            raise UserError(
                f"Expected key=value, got {word!r}. Quote a value that has spaces or a *, "
                'and join several values with commas: "topics=gun control,cloning".'
            )
        pairs[key] = value
    return pairs


class _Loader(yaml.BaseLoader):
    """Leaves every value as text, so that `no` and `007` get the field's own type."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        blocks = Counter(str(k.value) for k, v in node.value if isinstance(v, yaml.MappingNode))
        for key in (key for key, count in blocks.items() if count > 1):
            raise yaml.YAMLError(f"`{key}:` comes twice, and the first would be lost. Join them.")
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: yaml.ScalarNode) -> str:
        """JSON escapes a character such as an emoji in two halves, which YAML does not join."""
        text = str(super().construct_scalar(node))
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def read_config(uri: str) -> dict[str, Any]:
    """Reads a YAML or JSON file into dotted keys."""
    with reading.open_text(reading.one_file(uri)) as stream:
        text = reading.read_whole(stream, uri, MAX_CHARS).expandtabs(2)
    # Lines copied from a web page have no-break spaces where YAML needs plain ones.
    text = re.sub(r"(?m)(^|(?<=:))[ \xa0]+", lambda match: " " * len(match[0]), text)
    try:
        tree = yaml.load(text, _Loader) or {}
        count = sum(1 for _ in itertools.islice(_values(tree), MAX_VALUES + 1))
    except RecursionError:
        raise UserError(f"{uri}: values may be nested {MAX_DEPTH} deep at most.") from None
    except yaml.MarkedYAMLError as error:
        raise UserError(
            f"{uri}, line {error.problem_mark.line + 1 if error.problem_mark else 1}: this is not "
            f"valid YAML ({error.problem}). Check the indentation, and put single quotes around a "
            "value that has a `*`, a backslash or a colon."
        ) from None
    except yaml.YAMLError as error:
        raise UserError(f"{uri} is not valid YAML: {error}") from None
    if count > MAX_VALUES:
        raise UserError(f"{uri} may hold {MAX_VALUES:,} values at most.")
    if not isinstance(tree, dict):
        raise UserError(f"{uri} must hold lines of the form `key: value`.")
    return dict(_dotted(tree))


def _values(tree: Any, depth: int = 0) -> Iterator[Any]:
    """Each as often as aliases repeat it."""
    if depth > MAX_DEPTH:
        raise RecursionError
    yield tree
    if isinstance(tree, dict | list):
        for inner in tree.values() if isinstance(tree, dict) else tree:
            yield from _values(inner, depth + 1)


def override[T](settings: T, changes: Mapping[str, Any]) -> T:
    """A copy of `settings` with the values of dotted keys replaced."""
    for key, value in _dotted(changes):
        changed = _replace(settings, key.split("."), value, key)
        if changed is None:
            raise _unknown(settings, key)
        settings = changed
    return settings


def split_off(changes: Mapping[str, Any], name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys under `name`, without it, and the other keys."""
    own, rest = {}, {}
    for key, value in _dotted(changes):
        head, _, tail = key.partition(".")
        if head.strip().lower() != name:
            rest[key] = value
        elif tail:
            own[tail] = value
        elif value != "":
            raise UserError(f"{key} holds several entries. Name each: {key}.NAME={value}")
    return own, rest


def find(settings: Any, key: str) -> tuple[str, Any]:
    """A key as it is spelt, and its value: None for an entry that a map does not have yet."""
    path, node = key.split("."), settings
    for depth, part in enumerate(path):
        if isinstance(node, dict):
            return ".".join(path), node.get(".".join(path[depth:]))
        path[depth] = part.strip().lower()
        if not (dataclasses.is_dataclass(node) and path[depth] in vars(node)):
            raise _unknown(settings, key)
        node = getattr(node, path[depth])
    return ".".join(path), node


def flatten(settings: Any) -> dict[str, Any]:
    """Every dotted key with its value."""
    flat: dict[str, Any] = {}
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        if dataclasses.is_dataclass(value):
            flat |= {f"{field.name}.{key}": inner for key, inner in flatten(value).items()}
        else:
            flat[field.name] = value
    return flat


def as_config(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Changes as a file can hold them, less any credentials."""

    def text(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(text, value))
        return value if isinstance(value, int | float) else _redacted(str(value))

    return {key: text(value) for key, value in _dotted(changes)}


def has_credentials(text: str) -> bool:
    """Whether it holds a URL with a password, or with a query, which may be a signature."""
    return storage.redact(text) != text


def as_typed(settings: Any) -> dict[str, str]:
    """Every key with its value as one would type it, less any credentials."""
    values = dict(_dotted(flatten(settings)))
    texts = {k: ", ".join(v) if isinstance(v, tuple) else str(v) for k, v in values.items()}
    return {key: storage.redact(text) for key, text in texts.items()}


def _redacted(listed: str) -> str:
    """A query would take the rest of a list with it."""
    return ",".join(map(storage.redact, re.split(r",(?=\s*(?:\w+://|/))", listed)))


def _unknown(settings: Any, key: str) -> UserError:
    """Suggests among the keys that end like `key` or lie under it, else among all."""
    keys = list(flatten(settings))
    near = [k for k in keys if k.endswith(f".{key}") or k.startswith(f"{key}.")] or keys
    return UserError(f"Unknown setting {key!r}. {suggest(key, near)}")


def _dotted(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _replace(node: Any, path: list[str], value: Any, key: str) -> Any:
    """`node` with the field at `path` replaced, or None if there is no such field."""
    name, rest = path[0].strip().lower(), path[1:]
    kind = typing.get_type_hints(type(node), include_extras=True).get(name)
    if kind is None:
        return None
    old = getattr(node, name)
    if value == "" and not rest and (dataclasses.is_dataclass(old) or isinstance(old, dict)):
        return node  # a block of a file, with all its lines commented out
    if dataclasses.is_dataclass(old):
        new = _replace(old, rest, value, key) if rest else None
    elif isinstance(old, dict):
        if not rest:
            raise UserError(f"{key} holds several entries. Name each: {key}.NAME={value}")
        new = {**old, ".".join(rest): _convert(value, typing.get_args(kind)[1], key)}
    else:
        new = None if rest else _convert(value, kind, key)
    return None if new is None else dataclasses.replace(node, **{name: new})


def _convert(value: Any, kind: Any, key: str) -> Any:
    given = value
    if hasattr(value, "__fspath__") or (kind is str and isinstance(value, int | float)):
        value = str(value)
    if kind is str and key.lower().startswith("variants.") and isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    if typing.get_origin(kind) is tuple:
        parts = value.split(",") if isinstance(value, str) else value
        value = [text for part in parts if (text := str(part).strip())]
    elif isinstance(value, str) and typing.get_origin(kind) is Literal:
        choices = {str(choice).lower(): choice for choice in typing.get_args(kind)}
        if (choice := value.strip().lower()) not in choices:
            raise UserError(f"{key}={value} is not allowed. Choose from: {', '.join(choices)}.")
        return choices[choice]
    elif isinstance(value, str) and kind is bool:
        value = {"yes": True, "on": True, "no": False, "off": False}.get(value.lower(), value)
    elif isinstance(value, str) and getattr(kind, "__origin__", kind) in (int, float):
        value = _number(value, key, getattr(kind, "__origin__", kind))
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"{key}={given} is not allowed. {error}.") from None


def _number(text: str, key: str, kind: type) -> float:
    """Python takes more spellings than JSON does, such as `.5` and `007`."""
    if not (kind is int and re.fullmatch(r"[1-9]\d{0,2}\.000", text)):  # perhaps thousands
        for parse in (int, float):
            with suppress(ValueError):
                return parse(text)
    example = "a whole number, such as 1000" if kind is int else "a number, such as 0.5 or 1e-4"
    raise UserError(f"{key}={text} is not allowed. It needs {example}.")
