"""The published systems. Each module here has a `RECIPE`."""

import importlib
import pkgutil

from lexmill.running import Recipe
from lexmill.runtime.errors import UserError, suggest


def names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__)]


def named(name: str) -> Recipe:
    spelled = name.lower().replace("_", "-")
    if spelled not in names():
        raise UserError(f"There is no recipe {name!r}. {suggest(spelled, names())}")
    recipe: Recipe = importlib.import_module(f"{__name__}.{spelled.replace('-', '_')}").RECIPE
    return recipe
