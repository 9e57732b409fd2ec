"""The stance loss: binary cross-entropy on label words, with MLM, noise and the sets' weights."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn import functional

from lexmill.recipes.stance.network import StanceNetwork, first_weights
from lexmill.recipes.stance.rows import STANCE
from lexmill.recipes.stance.settings import Objective
from lexmill.recipes.stance.side import OBJECTIVES
from lexmill.runtime.tables import Row
from lexmill.tasks import vocabulary
from lexmill.tasks.base import IDS, IGNORED, MISTAKES, Array, Batch, Losses, Network, Stepped
from lexmill.tasks.batching import model_inputs, reading
from lexmill.tasks.cloze import Cloze
from lexmill.tasks.embed import Embed
from lexmill.tasks.masked import MaskedLM, require_head

RANDOM_DEVIATION = 0.1
_UNSCORED, _ZERO, _WRONG, _RIGHT = range(4)


@dataclass(frozen=True)
class Stance(Cloze):
    """`labels` holds the words of all sets, and their synonyms."""

    sets: tuple[tuple[str, ...], ...] = ()
    """The words of each. Those that are only held out come last."""
    sizes: tuple[int, ...] = ()
    """Of those that are trained on."""
    shared: tuple[str, ...] = ()
    """Words that every example learns against, though its set may lack them."""
    synonyms: dict[str, list[str]] = field(default_factory=dict)
    how: Objective = Objective()
    routes: tuple[str, ...] = ()
    """Of the side objectives."""
    languages: int = 0
    side_weight: float = 1.0

    schema = pa.schema(
        {"route": pa.string(), "input_ids": IDS, "filled": IDS, "targets": IDS}
        | dict.fromkeys(["texts", "others"], pa.list_(IDS))
        | dict.fromkeys(["rarity", "stake"], pa.float32())
        | dict.fromkeys(["at", "label", "group", "size"], pa.int32())
    )
    unadapted = ("heads.",)

    def check(self) -> None:
        super().check()
        if self._guesses_words:
            require_head(self.model, "loss.mlm=0 and no side.mlm")

    def build(self, dtype: torch.dtype) -> Network:
        if self._guesses_words:
            encoder = MaskedLM(self.model).build(dtype)
        else:  # a side objective reads all tokens
            encoder = Embed(self.model).build(dtype) if self.routes else super().build(dtype)
        weights = first_weights(self.sizes, self.how)
        return StanceNetwork(encoder, weights, self.routes, self.languages)

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        for route, run in itertools.groupby(enumerate(rows), lambda one: one[1]["route"]):
            places, own = zip(*run, strict=True)
            found = super().encode(own) if route == STANCE else OBJECTIVES[route].encode(self, own)
            for one in found:
                kept = {key: own[one["row"]][key] for key in ("route", "group", "rarity", "stake")}
                yield one | kept | {"row": places[one["row"]]}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        if (route := examples[0]["route"]) != STANCE:
            return OBJECTIVES[route].collate(self, network, examples)
        how, shown, hidden, roles, noise = self.how, [], [], [], []
        shape = how.draws if how.noise and network.training else 1, network.config.hidden_size
        for example in examples:
            random = np.random.default_rng(example["seed"])
            ids, wanted = self._hide(example, random, how.mlm > 0 and network.training)
            shown.append({"input_ids": ids})
            hidden.append(wanted.tolist())
            roles.append(self._roles(example, random, network.training))
            noise.append(random.uniform(-1, 1, shape) * how.noise * network.training)
        columns = {key: [e[key] for e in examples] for key in ("at", "group", "rarity", "stake")}
        inputs = {key: torch.tensor(values) for key, values in columns.items()}
        words = vocabulary.token_batch(reading(model_inputs(network, shown), inputs["at"]), hidden)
        drawn = {"words": words, "noise": torch.tensor(np.array(noise), dtype=torch.float32)}
        counts = {f"set {n}": columns["group"].count(n) for n in range(len(self.sets))}
        counts |= {MISTAKES: len(examples), "words": words.counts["loss"]}
        return Batch(inputs | drawn, torch.tensor(np.array(roles)), counts)

    def loss(self, network: Network, batch: Batch) -> Losses:
        """Each set is a term of its own: a mean over its examples, and a sum over its labels."""
        if MISTAKES not in batch.counts:
            (route,) = batch.counts
            return {route: self.side_weight * OBJECTIVES[route].loss(self, network, batch)}
        words, at, roles, losses = batch.inputs["words"], batch.inputs["at"], batch.targets, {}
        if self.how.mlm and network.training:
            guessed, states = vocabulary.loss_and_states(network.encoder, words)
            losses["words"] = self.how.mlm * guessed
        else:
            states = network.states(words.inputs)
        noisy = states[torch.arange(len(at)), at][:, None] + batch.inputs["noise"]
        scores = self.scores(network.encoder, noisy)  # (examples, draws, words)
        each = functional.softplus(torch.where(roles[:, None] == _RIGHT, -scores, scores))
        sums = (each.mean(1) * (roles != _UNSCORED)).sum(1)
        sums = sums * batch.inputs["rarity"] if self.how.balance else sums
        by_set = sums.new_zeros(len(self.sets)).index_add(0, batch.inputs["group"], sums)
        if network.training:
            by_set = by_set[: len(self.sizes)] * network.set_weights * (1 - self.how.mlm)
        best = scores[:, 0].masked_fill(roles < _WRONG, float("-inf")).argmax(1, keepdim=True)
        losses[MISTAKES] = ((roles.gather(1, best)[:, 0] != _RIGHT) * batch.inputs["stake"]).sum()
        return losses | {f"set {n}": loss for n, loss in enumerate(by_set)}

    def after_step(self, network: Network, step: Stepped) -> None:
        weights: Tensor = network.set_weights
        if self.how.weighting == "random":
            random = np.random.default_rng([*step.examples[0]["seed"], 1])
            logits = torch.from_numpy(random.normal(0, RANDOM_DEVIATION, len(weights)))
            weights.copy_(len(weights) * logits.softmax(0))
        elif self.how.weighting == "tartan":
            logits, wanted = weights.log(), step.gradient(step.held_out())
            for group in range(len(weights)):
                if own := [e for e in step.examples if (e["route"], e["group"]) == (STANCE, group)]:
                    cosine = functional.cosine_similarity(step.gradient(own), wanted, dim=0)
                    logits[group] += self.how.tartan_rate * cosine.nan_to_num()
            weights.copy_(logits.softmax(0))

    @property
    def _guesses_words(self) -> bool:
        return self.how.mlm > 0 or "mlm" in self.routes

    def _hide(self, example: Row, random: np.random.Generator, hides: bool) -> tuple[Array, Array]:
        """Masks from one token to `mlm_rate` of the text's and the topic's, none of the prompt."""
        ids = np.array(example["input_ids"])
        wanted, most = np.full_like(ids, IGNORED), int(self.how.mlm_rate * len(example["filled"]))
        if hides and example["filled"]:
            places = random.choice(example["filled"], random.integers(max(most, 1)) + 1, False)
            wanted[places], ids[places] = ids[places], self.tokenizer.mask_token_id
        return ids, wanted

    def _roles(self, example: Row, random: np.random.Generator, trains: bool) -> Array:
        """What each word is to this example."""
        right, own = self.labels[example["label"]], self.sets[example["group"]]
        similar = {word for label in own + self.shared for word in self.synonyms.get(label, ())}
        pool = sorted(similar - {*own, *self.synonyms.get(right, ())})
        drawn = [pool[n] for n in random.permutation(len(pool))[: self.how.negatives]]
        roles = (
            dict.fromkeys([*drawn, *self.shared] * trains, _ZERO)
            | dict.fromkeys(own, _WRONG)
            | {right: _RIGHT}
        )
        return np.array([roles.get(word, _UNSCORED) for word in self.labels])
