"""What a finished `syntax` run shows: all measures, and their course over the checkpoints."""

from collections.abc import Iterator, Mapping

from lexmill.recipes.syntax.grammar import DECLARATIVE, PREFIXES
from lexmill.recipes.syntax.scoring import ALL
from lexmill.report import manifests
from lexmill.report.blocks import Block, Curves, Funnel, Table
from lexmill.running import Results, model_parts
from lexmill.runtime.steps import Step

_MAIN = ("exact_match", "first_word", "second_word")
_TELLING = {PREFIXES["question"]: "first_word", PREFIXES["passive"]: "second_word"}
"""The measure that shows which rule a model follows."""


def collect_results(scored: Mapping[int, Step], steps: Mapping[str, Step] | None = None) -> Results:
    """`scored` is by steps, with the kept model's last. Without `steps`, nothing was trained."""
    *_, last = scored.values()
    sets = last.facts()["sets"]
    parts = {
        name.replace("-", "_") + f"_{part}" * (part != ALL): scores
        for name, facts in sets.items()
        for part, scores in facts["scores"].items()
        if part == ALL or len(facts["scores"]) > 2
    }
    metrics = {f"{part}_{k}": value for part, own in parts.items() for k, value in own.items()}
    main = Table(
        "Scores", ["Rows", *_MAIN], [[p, *map(own.get, _MAIN)] for p, own in parts.items()]
    )
    measures = [[k, *(own[k] for own in parts.values())] for k in next(iter(parts.values()), ())]
    wrong = [[name, *row] for name, facts in sets.items() for row in facts["wrong"]]
    blocks: list[Block] = [
        main,
        *_curves(scored),
        Table("All measures", ["Measure", *parts], measures),
        Table("Mistakes", ["Set", "Input", "Expected", "Predicted"], wrong),
    ]
    folders = {"predictions": {last.path("files"): ""}}
    if steps:
        training = steps["train"]
        metrics |= manifests.training_metrics(training)
        funnel = Funnel("Training data", [manifests.stage("Sentences", steps["train-tokens"])])
        blocks += [manifests.loss_curves("Loss", {"model": training}), funnel]
        folders = {
            "model": model_parts(training, steps["card"]),
            "predictions": {
                one.path("files"): f"checkpoint-{n}" for n, one in scored.items() if sets
            },
        }
    headline = [f"{part}_{k}" for part in parts if part.startswith(("test", "gen")) for k in _MAIN]
    return Results(metrics, blocks, folders, main.as_text(), headline)


def _curves(scored: Mapping[int, Step]) -> Iterator[Curves]:
    """A plot for each set's transformed sentences."""
    plots: dict[str, dict[str, list[tuple[float, float]]]] = {}
    for number, one in sorted(scored.items()):
        for name, facts in one.facts()["sets"].items():
            for part in sorted(facts["scores"].keys() - {ALL, DECLARATIVE.rstrip(":")}):
                lines = plots.setdefault(f"{name}, {part}", {})
                for measure in filter(None, (_TELLING.get(f"{part}:"), "exact_match")):
                    lines.setdefault(measure, []).append((number, facts["scores"][part][measure]))
    for title, lines in plots.items():
        if any(len(points) > 1 for points in lines.values()):
            yield Curves(f"Learning curve: {title}", "step", "share of sentences", lines)
