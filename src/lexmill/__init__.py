"""Lexmill: from raw dumps to tuned models, on Ray."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lexmill.runtime.errors import UserError

if TYPE_CHECKING:
    from lexmill.inference.trained import TrainedModel
    from lexmill.running import Results

__all__ = ["UserError", "curate_corpus", "ingest_corpus", "load", "predict", "run"]

Path = str | os.PathLike[str]


def run(
    recipe: str,
    settings: Mapping[str, Any] | None = None,
    *,
    out: Path | None = None,
    config: Path | None = None,
) -> "Results":
    """Runs or resumes a recipe, as `lexmill run` does. `settings` go before those in `config`."""
    # Imported here, so that `import lexmill` and `lexmill --help` stay instant.
    from lexmill import recipes, running
    from lexmill.runtime.settings import read_config

    found = recipes.find(recipe)
    changes = {**(read_config(str(config)) if config else {}), **(settings or {})}
    return running.run_recipe(found, changes, str(out or f"runs/{found.name}"))


def ingest_corpus(
    kind: str, inputs: Path | Sequence[Path], out: Path, settings: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Does what `lexmill ingest` does, and returns the manifest."""
    from lexmill.corpus_commands.ingest import ingest

    return ingest(kind, _listed(inputs), str(out), settings or {})


def curate_corpus(
    inputs: Path | Sequence[Path],
    out: Path,
    settings: Mapping[str, Any] | None = None,
    *,
    keep: Callable[[dict[str, Any]], bool | str] | None = None,
) -> dict[str, Any]:
    """Does what `lexmill curate` does, and returns the manifest. `keep` is one's own filter."""
    from lexmill.corpus_commands.curate import curate

    return curate(_listed(inputs), str(out), settings or {}, keep)


def predict(
    model: Path, inputs: Path | Sequence[Path], out: Path, settings: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Does what `lexmill predict` does, and returns the counts of `rows` and `problems`."""
    from lexmill import predicting

    return predicting.predict(str(model), _listed(inputs), str(out), settings or {})


def load(model: Path, settings: Mapping[str, Any] | None = None) -> "TrainedModel":
    """A trained model to call on a list of texts, with the settings of `lexmill predict`."""
    from lexmill import predicting
    from lexmill.inference.trained import TrainedModel, find_trained
    from lexmill.runtime.settings import override

    chosen = override(predicting.Settings(), settings or {})
    return TrainedModel(*find_trained(str(model), chosen.task), chosen.prediction)


def _listed(inputs: Path | Sequence[Path]) -> list[str]:
    return [str(inputs)] if isinstance(inputs, str | os.PathLike) else list(map(str, inputs))
