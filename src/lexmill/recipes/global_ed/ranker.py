"""A trained model that chooses among the candidates of each mention of a document."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import torch

from lexmill.inference.predictor import PASS_TOKENS, Loaded
from lexmill.linking.candidates import Lookup
from lexmill.linking.mixing import Mix, choice
from lexmill.recipes.global_ed import titles, vocabulary
from lexmill.recipes.global_ed.decoding import Problem, decode
from lexmill.recipes.global_ed.network import MASK, UNKNOWN, positions_of
from lexmill.recipes.global_ed.persons import read_persons, with_coreference
from lexmill.recipes.global_ed.settings import Decoding
from lexmill.recipes.global_ed.task import MaskedEntities
from lexmill.recipes.global_ed.windows import Window, windows_of
from lexmill.retrieval.index import Index
from lexmill.retrieval.vectors import Array
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.shards import stable_hash
from lexmill.runtime.steps import Facts
from lexmill.runtime.tables import Row
from lexmill.tasks.batching import in_passes

UNANSWERED: Row = {"id": None, "score": None, "step": None, "scores": {}}


@dataclass(frozen=True)
class Card:
    max_length: int
    decoding: Decoding
    mix: Mix
    encoder: str = ""
    """Of the index whose vectors described the entities in training."""


class Disambiguator(Loaded):
    is_joint = True

    def __init__(
        self,
        model: Model,
        card: Card,
        index: Index,
        rows: dict[str, int],
        persons: Collection[str] = (),
    ) -> None:
        self._task = MaskedEntities(model, card.max_length)
        super().__init__(self._task, "fp32")
        self._rows, self._index, self._persons, self._encoder = rows, index, persons, card.encoder
        self.decoding, self.mix = card.decoding, card.mix
        self.lookup = Lookup(card.decoding.candidates, card.decoding.aliases_only)

    @classmethod
    def from_card(cls, model: Model, card: Facts, index: Index) -> "Disambiguator":
        files = vocabulary.read_vocabulary(model.location), read_persons(model.location)
        return cls(model, msgspec.convert(card, Card), index, *files)

    def __call__(self, documents: Sequence[Row]) -> list[list[Row]]:
        if self.network.shape.described and self._index.listing.encoder != self._encoder:
            raise UserError(
                "The index has another encoder than this model was trained with. Build it with the "
                "run's encoder, index.max_length and index.context."
            )
        plain = {id: titles.plain(id) for id in _candidates(documents)}
        spelt = list({*plain, *plain.values()})
        found = zip(spelt, self._index.entities(spelt), strict=True)
        known = {id: entity.id for id, entity in found if entity}
        settled = {id: known.get(id) or known.get(title, title) for id, title in plain.items()}
        documents = [titles.retitled(d, lambda id: settled.get(id, id)) for d in documents]
        documents = [with_coreference(d, self._persons, self.lookup.k) for d in documents]
        return self.answers(documents, self.described(documents))

    def described(self, documents: Sequence[Row]) -> dict[str, Array]:
        """The vector of each candidate, and of [MASK] under ""."""
        ids = _candidates(documents)
        if not (self.network.shape.described and ids):
            return dict.fromkeys(["", *ids], np.zeros(0, np.float16))
        vectors = vocabulary.describe(self._index, ids)
        return dict(zip(ids, vectors, strict=True)) | {"": np.zeros_like(vectors[0])}

    @torch.inference_mode()
    def answers(self, documents: Sequence[Row], described: dict[str, Array]) -> list[list[Row]]:
        """Also each mention's `step` in its window, and the `scores` of its candidates."""
        found = [[UNANSWERED] * len(document["mentions"]) for document in documents]
        budget = 2 * PASS_TOKENS[self.network.device.type]
        for group in in_passes(self.windows(documents), budget, packed=True):
            problems = [self.problem(one["window"], one["mentions"], described) for one in group]
            decode(self.network, problems, self.decoding.order)
            for one, problem in zip(group, problems, strict=True):
                for step, (place, (_, scores)) in enumerate(problem.answers.items()):
                    if place in problem.targets:
                        mention = one["mentions"][one["window"].members[place]]
                        answer = self._answer(mention["candidates"], scores, step)
                        found[one["document"]][mention["number"]] = answer
        return found

    def _answer(self, candidates: list[str], padded: torch.Tensor, step: int) -> Row:
        scores = padded[: len(candidates)].cpu().numpy()
        return choice(candidates, scores) | {
            "step": 0 if self.decoding.order == "local" else step,
            "scores": dict(zip(candidates, scores.tolist(), strict=True)),
        }

    def windows(self, documents: Sequence[Row]) -> Iterator[Row]:
        """Mentions without candidates stay out. Lists are shuffled: no tie favours the first."""
        takes_any = self.network.shape.described or self.decoding.prior  # else the vocabulary's
        for place, document in enumerate(documents):
            mentions = []
            for number, one in enumerate(document["mentions"]):
                priors = dict(zip(one["candidates"], one["priors"], strict=True))
                usable = (id for id in priors if id and (takes_any or id in self._rows))
                if ids := sorted(usable, key=stable_hash):
                    own = {"candidates": ids, "priors": [priors[id] for id in ids]}
                    mentions.append(one | own | {"number": number})
            for window in windows_of(self._task, document["text"], mentions, self.decoding.split):
                size = len(window.input_ids) + len(window.members)
                yield {"document": place, "window": window, "mentions": mentions, "size": size}

    def problem(
        self, window: Window, mentions: Sequence[Row], described: dict[str, Array]
    ) -> Problem:
        network, own = self.network, [mentions[member] for member in window.members]
        device, width = network.device, max(len(one["candidates"]) for one in own)
        lists = [["", *one["candidates"], *[""] * (width - len(one["candidates"]))] for one in own]
        rows = [[self._rows.get(id, UNKNOWN) if id else MASK for id in ids] for ids in lists]
        texts = torch.from_numpy(np.array([[described[id] for id in ids] for ids in lists]))
        vectors, bias = network.entities(torch.tensor(rows, device=device), texts.to(device))
        offsets = np.full((len(own), width), -np.inf, np.float32)
        for row, one in zip(offsets, own, strict=True):
            row[: len(one["priors"])] = self.mix.scores(one["priors"])
        ids = torch.tensor([window.input_ids], device=device)
        owners = torch.zeros(len(own), dtype=torch.long, device=device)
        places = network.places(ids, owners, positions_of(window.spans).to(device))
        return Problem(
            words=network.bert.embeddings(ids)[0],
            places=places,
            tokens=network.entity_tokens(vectors[:, 0], places),
            vectors=vectors[:, 1:],
            offsets=torch.from_numpy(offsets).to(device) + self.mix.model * bias[:, 1:],
            targets={window.members.index(target) for target in window.targets},
            weight=self.mix.model,
        )


def _candidates(documents: Sequence[Row]) -> list[str]:
    return list({id: None for d in documents for m in d["mentions"] for id in m["candidates"]})
