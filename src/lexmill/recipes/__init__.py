"""The published systems. Each module here has a `RECIPE`, and so has a file of a user's own."""

import copyreg
import hashlib
import importlib
import inspect
import pkgutil
import runpy
import typing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from lexmill.running import Recipe
from lexmill.runtime.errors import UserError, suggest


def _pickled(limits: msgspec.Meta) -> tuple[Any, ...]:
    return partial(msgspec.Meta, **dict(limits.__rich_repr__())), ()


copyreg.pickle(msgspec.Meta, _pickled)  # a file's class of settings travels with its fields' types


def names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__)]


def named(name: str) -> Recipe:
    """One of ours. A stored model may name nothing else, since a recipe's file is code."""
    spelled = name.lower().replace("_", "-")
    if spelled not in names():
        raise UserError(f"There is no recipe {name!r}. {suggest(spelled, names())}")
    recipe: Recipe = importlib.import_module(f"{__name__}.{spelled.replace('-', '_')}").RECIPE
    return recipe


def asked_for(name: str) -> Recipe:
    """What a user has typed: one of ours, or a Python file."""
    return _from_file(Path(name)) if name.endswith(".py") else named(name)


def _from_file(path: Path) -> Recipe:
    """It becomes no module that could be imported, so its classes travel whole to Ray's workers."""
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    module = "own_recipe"
    defined = runpy.run_path(str(path), run_name=module)
    if not isinstance(recipe := defined.get("RECIPE"), Recipe):
        raise UserError(f"{path} must define RECIPE = Recipe(...). See docs/own-recipe.md.")
    digest = hashlib.sha256(path.read_bytes()).hexdigest()[:8]
    for own in defined.values():
        if getattr(own, "__module__", "") != module:
            continue
        if inspect.isclass(own):  # string annotations could not be looked up later
            own.__annotations__ = {
                key: kind
                for key, kind in typing.get_type_hints(own, None, defined, True).items()
                if key in inspect.get_annotations(own)
            }
        if inspect.isclass(own) or inspect.isfunction(own):
            # A step's hash holds these names, so an edit of the file voids the steps that use it.
            own.__name__ += f"@{digest}"
    return replace(recipe, file=str(path))
