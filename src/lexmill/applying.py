"""`lexmill predict`, `link` and `serve`: puts an index, a linker or a trained model to use."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import pyarrow as pa

from lexmill import predicting, recipes
from lexmill.formats.mentions import read_documents
from lexmill.inference.settings import LINKER_CARD, LISTING
from lexmill.linking.settings import Linking
from lexmill.runtime import cluster, settings, shards, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.steps import Facts, Step, read_versioned, step
from lexmill.runtime.tables import Row
from lexmill.serving.settings import Serving

if TYPE_CHECKING:
    from lexmill.inference.applied import Applied
    from lexmill.linking.linker import Linker
    from lexmill.retrieval.index import Ask


@dataclass(frozen=True)
class LinkerFiles:
    index: str
    listed: str
    """The content of its listing, so that a step's hash follows it."""
    model: Model | None
    tagger: Model | None
    settings: Linking

    def load(self, ask: "Ask | None" = None) -> "Linker":
        from lexmill.linking.linker import Linker
        from lexmill.retrieval.index import Index

        index, ranker = Index(self.index, ask=ask), None
        if self.model:
            card = read_versioned(f"{self.model.location}/{LINKER_CARD}")
            make = recipes.named(card["recipe"]).ranker
            assert make
            ranker = make(self.model, card["ranker"], index)
        return Linker(index, ranker, self.settings)


@dataclass(frozen=True)
class _LinkSettings(Linking):
    ray: cluster.RayUse = settings.placement("auto")


@dataclass(frozen=True)
class _LinkerService(Serving, Linking):
    pass


@dataclass(frozen=True)
class _ModelService(Serving, predicting.Settings):
    pass


def find_applied(name: str, chosen: predicting.Settings) -> "Applied":
    """Loads no weights, and refuses unfit settings."""
    from lexmill.inference.cards import find_trained
    from lexmill.inference.trained import TrainedModel

    model, card = find_trained(name, chosen.task)
    own = recipes.named(card.recipe).applied if card.recipe else None
    if card.recipe and not own:
        raise UserError(f"{card.recipe} measures models, and predicts nothing. See its report.")
    return (own() if own else TrainedModel)(model, card, chosen.prediction)


def predict(name: str, inputs: Sequence[str], out: str, changes: Mapping[str, Any]) -> Facts:
    chosen = settings.override(predicting.Settings(), changes)
    return predicting.predict(find_applied(name, chosen), inputs, out, chosen)


def find_linker(name: str, chosen: Linking) -> LinkerFiles:
    """`name` is an index, a linking recipe's run, or its model."""
    folder = _linker_in(name)
    if not (folder or _index_in(name)):
        raise UserError(f"{storage.redact(name)} is neither an index nor a linking recipe's run.")
    place = chosen.index or (folder.rpartition("/")[0] if folder else name)
    if not (index := _index_in(place)):
        raise UserError(f"{storage.redact(place)} holds no index. Name one with index=URI.")
    listed = storage.read_bytes(f"{index}/{LISTING}").decode()

    from lexmill.inference.cards import find_trained

    tagger = find_trained(chosen.tagger, "tag")[0] if chosen.tagger else None
    return LinkerFiles(index, listed, find_model(folder) if folder else None, tagger, chosen)


def link(name: str, inputs: Sequence[str], out: str, changes: Mapping[str, Any]) -> Facts:
    """Writes a row for each mention. Returns the number of `rows`, and of those that are `nil`."""
    chosen = settings.override(_LinkSettings(), changes)
    output, files = predicting.Output(out, inputs), find_linker(name, chosen)
    output.keep_out_of(files.index, *[files.model.location] if files.model else [])
    documents = output.plan.add("documents", read_documents, output.files, False)
    links = output.plan.add("links", link_documents, files, documents)
    with output.made(chosen.ray):
        output.write(_links_schema(), map(tables.read_shard, tables.shard_uris(links)))
        nil = sum(row["id"] is None for row in tables.read_rows(links, ["id"]))
        return {"rows": tables.count_rows(links), "nil": nil}


@step(version=1)
def link_documents(here: Step, files: LinkerFiles, documents: Step) -> Facts:
    return shards.map_table(here, _links_schema(), documents, _Links(files), uses_model=True)


def serve(name: str, changes: Mapping[str, Any]) -> NoReturn:
    service = _service(name, changes)

    from lexmill.serving import on_ray

    on_ray.run(*service)


def application(arguments: dict[str, Any]) -> Any:
    """The service as a Serve config imports it, with a `uri` and `settings` as its `args`."""
    from lexmill.serving import on_ray

    return on_ray.application(*_service(arguments["uri"], arguments.get("settings", {})))


def _service(name: str, changes: Mapping[str, Any]) -> tuple[Callable[[Any], Any], Serving]:
    if _linker_in(name) or _index_in(name):
        linking = settings.override(_LinkerService(), changes)
        return find_linker(name, linking).load, linking
    model = settings.override(_ModelService(), changes)
    return partial(_copied, find_applied(name, model)), model  # the replica loads its weights


class _Links:
    """Keeps its linker from shard to shard."""

    def __init__(self, files: LinkerFiles) -> None:
        self._files = files
        self._linker: Linker | None = None

    def __call__(self, documents: Iterator[Row]) -> Iterator[Row]:
        self._linker = self._linker or self._files.load()
        for chunk in tables.batched(documents, 64):
            for document, links in zip(chunk, self._linker.link(chunk), strict=True):
                yield from (one | {"document": document["id"]} for one in links)


def _links_schema() -> pa.Schema:
    from lexmill.linking.linker import LINK

    return pa.schema([("document", pa.string()), *LINK])


def _copied(model: Any, ask: Any) -> Any:
    """Serve pickles a replica's arguments again once it runs, so they must stay without weights."""
    return copy.deepcopy(model)


def _holding(file: str, *folders: str) -> str:
    """The first of the folders that has the file, if any."""
    return next((storage.absolute(own) for own in folders if storage.exists(f"{own}/{file}")), "")


def _linker_in(name: str) -> str:
    return _holding(LINKER_CARD, name, f"{name}/model")


def _index_in(name: str) -> str:
    return _holding(LISTING, name, f"{name}/index")
