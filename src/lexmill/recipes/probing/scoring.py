"""Which probes there are, each one's best epoch, and their scores beside two baselines."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch

from lexmill.inference.predictor import Loaded
from lexmill.recipes.probing.probes import Probes, ProbesConfig, Probing
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tagging.lookup import commonest
from lexmill.tasks.base import Network
from lexmill.tasks.fresh import save_model
from lexmill.tasks.table import word_tokenizer

_TELLING_EDGES = 30
"""Fewer may all have new labels by chance."""


class Kind(NamedTuple):
    ends: int
    has_values: bool


@step(version=1)
def list_probes(
    here: Step,
    train: Sequence[Step],
    others: Sequence[Step],
    wanted: Sequence[str],
    needed: Mapping[str, str],
    most: int,
) -> Facts:
    """`needed` has, for each setting that names annotations, the start of its tasks' names."""
    kinds: dict[str, Kind] = {}
    answers, scored = _answers(train, kinds), [_answers([own], kinds) for own in others]
    for key, start in needed.items():
        if not any(name.startswith(start) for name in answers):
            raise UserError(
                f"{key} annotates no sentence of data.train. See docs/probing.md for how they are "
                "matched."
            )
    starts = tuple(own.lower() for own in wanted)
    for start in starts:
        if not any(name.startswith(start) for name in answers):
            raise UserError(f"The data has no task {start!r}. {suggest(start, answers)}")
    probes = [
        _probe(name, kinds[name], counts, most)
        for name, counts in answers.items()
        if len(counts) > 1 and name.startswith(starts or "")
    ]
    if not probes:
        raise UserError(
            "No task has two different answers in data.train: there is nothing to learn."
        )
    for probe in probes:
        if "labels" in probe and not probe["is_cut"]:
            _require_known(probe, [own[probe["name"]] for own in scored])
    probes.sort(key=lambda own: (own["name"].startswith("spr."), own["name"] == "nli"))
    return {"probes": probes}


def _answers(rows: Sequence[Step], kinds: dict[str, Kind]) -> dict[str, Counter[Any]]:
    """By task, how often each label or value occurs. It notes each task's kind in `kinds`."""
    answers: dict[str, Counter[Any]] = defaultdict(Counter)
    for _, edge in _edges(rows):
        task, has_values = edge["task"], edge["label"] is None
        kind = Kind(1 if edge["target"] is None else 2, has_values)
        if kinds.setdefault(task, kind) != kind:
            raise UserError(
                f"The task {task!r} has edges with and without a target, or both labels and values."
            )
        answers[task][edge["value"] if has_values else edge["label"]] += 1
    return answers


def _require_known(probe: Facts, scored: Sequence[Counter[Any]]) -> None:
    for labels in scored:
        if labels.total() >= _TELLING_EDGES and labels.keys().isdisjoint(probe["labels"]):
            raise UserError(
                f"The task {probe['name']!r} is scored only on labels that it never trains on, "
                f"such as {labels.most_common(1)[0][0][:60]!r}. Spell them alike on all sides, or "
                "name the other tasks in tasks=."
            )


def _probe(name: str, kind: Kind, counts: Counter[Any], most: int) -> Facts:
    probe: Facts = {"name": name, "ends": kind.ends}
    if kind.has_values:
        values = np.repeat(np.array([*counts], float), [*counts.values()])
        return probe | {"mean": values.mean(), "spread": values.std()}
    labels = [label for label, _ in counts.most_common(most)]
    return probe | {"labels": labels, "is_cut": len(counts) > most}


@step(version=1)
def new_probes(here: Step, listed: Step, states: Step) -> Facts:
    _, layers, size = next(tables.read_rows(states, ["shape"]))["shape"]
    config = ProbesConfig(layers=layers, hidden_size=size, probes=listed.facts()["probes"])
    save_model(here, Probes(config), word_tokenizer(()))
    return {}


@step(version=1, uses_model=True)
def choose_epochs(
    here: Step, task: Probing, epochs: Sequence[Model], sides: Mapping[str, Step]
) -> Facts:
    """Each probe takes its best epoch on the dev examples, or without any its last."""
    networks = [Loaded(replace(task, model=own), "fp32").network for own in epochs]
    curves, best = _scores(task, networks, sides["dev"]) if "dev" in sides else {}, networks[-1]
    chosen = {number: len(own) - 1 - int(np.argmax(own[::-1])) for number, own in curves.items()}
    with torch.no_grad():
        for number, epoch in chosen.items():
            own = networks[epoch]
            best.mixes[number], best.gammas[number] = own.mixes[number], own.gammas[number]
            best.matrices()[number].copy_(own.matrices()[number])
    save_model(here, best, task.tokenizer)
    scores = {side: _scores(task, [best], own) for side, own in sides.items()}
    found = {
        probe["name"]: {side: own[n][0] for side, own in scores.items() if n in own}
        | {
            "mixes": best.mixes[n, : probe["ends"]].softmax(1).tolist(),
            "epoch": chosen.get(n, len(epochs) - 1) + 1,
        }
        for n, probe in enumerate(best.config.probes)
    }
    return {"probes": found}


@step(version=1)
def baselines(here: Step, listed: Step, train: Sequence[Step], scored: Sequence[Step]) -> Facts:
    """The commonest label, and that of the edge's last word in lower case."""
    probes = {own["name"]: own for own in listed.facts()["probes"]}
    known = {name: set(own["labels"]) for name, own in probes.items() if own.get("is_cut")}

    def labelled(rows: Sequence[Step]) -> Iterator[tuple[tuple[str, str], str | None, int]]:
        for row, edge in _edges(rows):
            if edge["task"] in probes and edge["label"] in known.get(edge["task"], [edge["label"]]):
                word = (row["words"] or [""])[
                    edge["source"] if edge["target"] is None else edge["target"]
                ]
                yield (edge["task"], word.lower()), edge["label"], 1

    usual, hits = commonest(labelled(train)), defaultdict(list)  # type: ignore[arg-type]
    for key, label, _ in labelled(scored):
        majority = probes[key[0]].get("labels", [None])[0]
        hits[key[0]].append((label == majority, label == usual.get(key, majority)))
    found: dict[str, Facts] = {name: {"edges": len(own)} for name, own in hits.items()}
    for name, own in hits.items():
        if "labels" in probes[name]:
            by_majority, by_word = zip(*own, strict=True)
            found[name] |= {"majority": fmean(by_majority), "word": fmean(by_word)}
    return {"baselines": found}


@torch.inference_mode()
def _scores(task: Probing, networks: Sequence[Network], examples: Step) -> dict[int, list[float]]:
    """By probe, each network's accuracy or R squared."""
    probes, device = networks[0].config.probes, networks[0].device
    errors = np.zeros((len(probes), len(networks)))
    answers: dict[int, list[float]] = defaultdict(list)
    for chunk in tables.batched(tables.read_rows(examples), 32):
        batch = task.collate(networks[0], chunk).to(device)
        for at, network in enumerate(networks):
            for number, found, wanted in task.outputs(network, batch):
                is_class = "labels" in probes[number]
                wrong = found.argmax(1) != wanted if is_class else (found[:, 0] - wanted) ** 2
                errors[number, at] += float(wrong.sum())
                if at == 0:
                    answers[number] += wanted.tolist()
    totals = {
        n: len(own) * (1 if "labels" in probes[n] else np.var(own)) for n, own in answers.items()
    }
    return {n: (1 - errors[n] / total).tolist() for n, total in totals.items() if total > 1e-9}


def _edges(sources: Sequence[Step]) -> Iterator[tuple[Row, Row]]:
    return ((r, edge) for own in sources for r in tables.read_rows(own) for edge in r["edges"])
