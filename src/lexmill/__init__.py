"""Lexmill: from raw dumps to tuned models, on Ray."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lexmill.runtime.errors import UserError

if TYPE_CHECKING:
    from lexmill.running import Results

__all__ = ["UserError", "run"]


def run(
    recipe: str,
    settings: Mapping[str, Any] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | None = None,
) -> "Results":
    """Runs or resumes a recipe, as `lexmill run` does. `settings` go before those in `config`."""
    # Imported here, so that `import lexmill` and `lexmill --help` stay instant.
    from lexmill import recipes, running
    from lexmill.runtime.settings import read_config

    found = recipes.find(recipe)
    changes = {**(read_config(str(config)) if config else {}), **(settings or {})}
    return running.run_recipe(found, changes, str(out or f"runs/{found.name}"))
