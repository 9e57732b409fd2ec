"""Lexmill: from raw dumps to tuned models, on Ray."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from lexmill.runtime.errors import UserError

if TYPE_CHECKING:
    from lexmill.deploy.forecast import Forecast
    from lexmill.inference.applied import Applied
    from lexmill.linking.linker import Linker
    from lexmill.running import Recipe, Results
    from lexmill.tuning.sweep import Tuned

__all__ = [
    "UserError",
    "change_index",
    "curate_corpus",
    "dashboard",
    "index",
    "ingest_corpus",
    "k8s",
    "link",
    "load",
    "load_linker",
    "plan",
    "predict",
    "run",
    "serve",
    "tune",
]

Path = str | os.PathLike[str]


def run(
    recipe: Path,
    settings: Mapping[str, Any] | None = None,
    *,
    out: Path | None = None,
    config: Path | None = None,
) -> "Results":
    """Runs or resumes a recipe, as `lexmill run` does. `settings` go before those in `config`.

    `recipe` is a name, or the path of a Python file that defines `RECIPE`.
    """
    # Imported here, so that `import lexmill` and `lexmill --help` stay instant.
    from lexmill import running

    return running.run_recipe(*_asked(recipe, settings, out, config))


def tune(
    recipe: Path,
    settings: Mapping[str, Any] | None = None,
    *,
    out: Path | None = None,
    config: Path | None = None,
) -> "Tuned":
    """Runs or resumes a sweep, as `lexmill tune` does. The keys of its space start `space.`."""
    from lexmill.tuning import sweep

    return sweep.tune(*_asked(recipe, settings, out, config))


def dashboard(out: Path, port: int = 8080) -> None:
    """Does what `lexmill dashboard` does, until a KeyboardInterrupt."""
    from lexmill.tuning import dashboard

    dashboard.serve(str(out), port)


def plan(
    recipe: Path,
    settings: Mapping[str, Any] | None = None,
    *,
    out: Path | None = None,
    config: Path | None = None,
) -> "Forecast":
    """Does what `lexmill plan` does. As a string, the result is what that prints."""
    from lexmill.deploy import forecast

    return forecast.forecast(*_asked(recipe, settings, out, config))


def k8s(
    recipe: Path, settings: Mapping[str, Any] | None = None, *, out: str, config: Path | None = None
) -> list[dict[str, Any]]:
    """The manifests that `lexmill k8s` prints."""
    from lexmill.deploy import kubernetes

    return kubernetes.manifests_for(*_asked(recipe, settings, out, config))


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
    from lexmill import applying

    return applying.predict(str(model), _listed(inputs), str(out), settings or {})


def load(model: Path, settings: Mapping[str, Any] | None = None) -> "Applied":
    """A trained model to call on a list of texts, with the settings of `lexmill predict`."""
    from lexmill import applying, predicting
    from lexmill.runtime.settings import override

    return applying.find_applied(str(model), override(predicting.Settings(), settings or {}))


def index(
    kb: Path | Sequence[Path], out: Path, settings: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Does what `lexmill index` does, and returns the number of `entities`."""
    from lexmill import indexing

    return indexing.build(_listed(kb), str(out), settings or {})


def change_index(
    out: Path,
    settings: Mapping[str, Any] | None = None,
    *,
    add: Path | Sequence[Path] = (),
    remove: Path | Sequence[Path] = (),
) -> dict[str, Any]:
    """Does what `lexmill index --add --remove` does, and returns the counts."""
    from lexmill import indexing

    return indexing.change(_listed(add), _listed(remove), str(out), settings or {})


def link(
    linker: Path,
    inputs: Path | Sequence[Path],
    out: Path,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Does what `lexmill link` does, and returns the counts of `rows` and of `nil` among them."""
    from lexmill import applying

    return applying.link(str(linker), _listed(inputs), str(out), settings or {})


def load_linker(linker: Path, settings: Mapping[str, Any] | None = None) -> "Linker":
    """An index or a linking recipe's run, with the settings of `lexmill link`."""
    from lexmill import applying
    from lexmill.linking.settings import Linking
    from lexmill.runtime.settings import override

    return applying.find_linker(str(linker), override(Linking(), settings or {})).load()


def serve(uri: Path, settings: Mapping[str, Any] | None = None) -> NoReturn:
    """Does what `lexmill serve` does, until a KeyboardInterrupt."""
    from lexmill import applying

    applying.serve(str(uri), settings or {})


def _asked(
    name: Path, settings: Mapping[str, Any] | None, out: Path | None, config: Path | None
) -> tuple["Recipe", dict[str, Any], str]:
    from lexmill import recipes
    from lexmill.runtime.settings import read_config

    recipe = recipes.asked_for(str(name))
    changes = {**(read_config(str(config)) if config else {}), **(settings or {})}
    return recipe, changes, str(out or f"runs/{recipe.name}")


def _listed(inputs: Path | Sequence[Path]) -> list[str]:
    return [str(inputs)] if isinstance(inputs, str | os.PathLike) else list(map(str, inputs))
