"""What a sweep adds to its best run's metrics, summary and report."""

import itertools
import math
from dataclasses import replace

import optuna
from optuna.distributions import CategoricalDistribution

from lexmill.report.blocks import Bars, Block, Coordinate, Curves, Figures, Parallel, Table
from lexmill.running import Results
from lexmill.tuning import space
from lexmill.tuning.records import Records, Trial
from lexmill.tuning.study import Study, verdict

SHOWN = 12
"""Trials in the summary, and in the plot of their held-out scores."""


def add_sweep(study: Study, found: Results) -> Results:
    records, trials, best = study.records, study.trials, study.best()
    ranked, how = records.ranked(trials), study.request.how
    states = [trial.state for trial in trials]
    counts = {state: states.count(state) for state in ("complete", "pruned", "failed")}
    judge = how.metric or "held-out score"
    figures = {f"best {judge}, trial {best.number}": verdict(best)}
    figures |= {f"trials {state}": str(count) for state, count in counts.items() if count}
    note = (
        f"The held-out score of `{how.training}` is its share of mistakes where the task counts "
        "them, and else its loss. The dev rows chose among the trials, so scores on them are too "
        "good. Below the trials, the report is of the best."
    )
    curves = {f"trial {own.number}": sorted(own.held_out.items()) for own in ranked[:SHOWN]}
    failed = [trial for trial in trials if trial.state == "failed"]
    blocks: list[Block] = [
        Figures("Sweep", figures, note),
        _history(records, trials, judge),
        Curves(
            "Held-out scores", "% of the steps", "score", {k: v for k, v in curves.items() if v}
        ),
        *_importances(records, ranked),
        _parallel(records, ranked),
        _table(records, ranked + failed, judge),
    ]
    metrics = {f"sweep_{state}": count for state, count in counts.items()}
    metrics |= {"sweep_trials": len(trials), "sweep_best_trial": best.number}
    summary = f"{_table(records, (ranked + failed)[:SHOWN], judge).as_text()}\n\n{found.summary}"
    if counts["complete"] > 1 and {own.score for own in trials} <= {best.score, None}:
        summary = f"Every complete trial has the same score, so the first was taken.\n\n{summary}"
    return replace(
        found,
        metrics={**found.metrics, **metrics, "sweep_best_score": best.score or 0.0},
        blocks=[*blocks, *found.blocks],
        summary=summary,
    )


def _history(records: Records, trials: list[Trial], judge: str) -> Curves:
    scores = [(own.number, own.score) for own in trials if own.score is not None]
    bests = itertools.accumulate((score for _, score in scores), max if records.maximises else min)
    lines = {
        "best so far": [(number, best) for (number, _), best in zip(scores, bests, strict=True)],
        "complete": scores,
    }
    stopped = [own for own in trials if own.state == "pruned" and own.held_out]
    if stopped and judge == "held-out score":
        lines["pruned, when stopped"] = [(t.number, t.held_out[t.reached]) for t in stopped]
    return Curves("History", "trial", judge, lines, dots=list(lines)[1:])


def _importances(records: Records, ranked: list[Trial]) -> list[Bars]:
    """By the trials' ranks, which the stopped ones have too."""
    if len(ranked) < 4 or len(records.space) < 2:
        return []
    study = replace(records, maximises=False).study(optuna.storages.InMemoryStorage())
    for rank, trial in enumerate(ranked):
        study.add_trial(records.frozen(replace(trial, state="complete", score=rank)))
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
    shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    note = "How much each setting tells the best quarter of the trials from the rest (PED-ANOVA)."
    return [Bars("Importances", shares, f"{note} With few trials, this is rough.")]


def _parallel(records: Records, ranked: list[Trial]) -> Parallel:
    """The best trial comes last, and so lies on top."""
    trials, last = ranked[::-1], max(len(ranked) - 1, 1)
    coordinates = [_coordinate(key, axis, trials) for key, axis in records.space.items()]
    places = [place / last for place in range(len(trials))]
    coordinates.append(Coordinate("rank", places, {0.0: "worst", 1.0: "best"}))
    kinds = [*(trial.state for trial in trials[:-1]), "best"]
    return Parallel("Parallel coordinates", coordinates, kinds)


def _coordinate(key: str, axis: space.Axis, trials: list[Trial]) -> Coordinate:
    def place(value: float) -> float:
        if isinstance(axis, CategoricalDistribution):
            return axis.choices.index(value) / (len(axis.choices) - 1)
        low, at, high = (math.log(n) if axis.log else n for n in (axis.low, value, axis.high))
        return (at - low) / (high - low)

    ticks = {place(value): space.shown(value)[-24:] for value in space.ends(axis)}
    name = key + " (log)" * getattr(axis, "log", False)
    return Coordinate(name, [place(trial.point[key]) for trial in trials], ticks)


def _table(records: Records, trials: list[Trial], judge: str) -> Table:
    rows = [
        [str(own.number), *(space.shown(own.point[key]) for key in records.space), verdict(own)]
        for own in trials
    ]
    better = "more" if records.maximises else "less"
    return Table("Trials", ["Trial", *records.space, f"{judge} ({better} is better)"], rows)
