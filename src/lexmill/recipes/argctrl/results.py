"""What a finished Arg-CTRL run shows: its metrics, its report and its printed summary."""

import textwrap
from collections import Counter
from collections.abc import Mapping

from lexmill.recipes.argctrl.bundle import Bundle
from lexmill.recipes.argctrl.documents import code_of
from lexmill.report import manifests
from lexmill.report.blocks import Block, Figures, Funnel, Stage, Table
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.steps import Step
from lexmill.runtime.tables import Row

Steps = Mapping[str, Step]

_STAGES = {
    "documents": "Documents on a topic",
    "sentences": "Their sentences with a topic word",
    "given": "Arguments that came labelled",
    "distinct": "Distinct sentences",
    "stances": "Arguments",
    "codes": "Training pairs of code and argument",
}
_HEADLINES = {
    "aspect_presence": "have the aspect",
    "aspect_presence_unguided": "have it unguided",
    "aspect_presence_no_aspects": "have it if trained without aspects",
    "stance_accuracy": "take the side asked for, by another model's judgement",
}
_SYSTEMS = {
    "": "Default decoding",
    "_unguided": "Unguided (the paper's)",
    "_no_aspects": "Trained without aspects",
    "_retrieval": "Retrieval",
}
_MEASURES = {
    "aspect_presence": "Aspect",
    "stance_accuracy": "Stance",
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "nearest_cosine": "Nearest cosine",
    "copied": "Copied",
    "quality": "Quality",
}


def collect_results(steps: Steps, bundle: Bundle) -> Results:
    metrics = _metrics(steps)
    written = [row for row in tables.read_rows(steps["generate"]) if row["text"]]
    counters = steps["counter"].facts()["examples"]
    trainings = {"with aspects": steps["train"], "without aspects": steps.get("train-no-aspects")}
    blocks: list[Block] = [
        Figures(
            "Generated arguments",
            {text: f"{metrics[name]:.0%}" for name, text in _HEADLINES.items() if name in metrics},
            f"For {metrics['codes_evaluated']:,} of the {metrics['codes']:,} trained codes.",
        ),
        _funnel(steps),
        _topics(steps["codes"]),
        manifests.loss_curves("Loss", {name: step for name, step in trainings.items() if step}),
        _comparison(metrics),
        _samples(tables.spread(written, 12), steps["nearest"]),
        Table(
            "Counter-arguments",
            ["Held-out argument", "Code", "Reply"],
            [[one["text"], *reply] for one in counters for reply in one["replies"]],
        ),
    ]
    model = dict.fromkeys((steps["index"].path("files"), steps["card"].path("files")), "")
    folders = {
        "model": {bundle.model.location: "", **bundle.labeller_folders(), **model},
        "training_data/lexmill": {steps["original-files"].path("files"): ""},
    }
    return Results(metrics, blocks, folders, _summary(tables.spread(written, 6), counters, metrics))


def _metrics(steps: Steps) -> dict[str, float]:
    metrics = {k: v for step in steps.values() for k, v in step.facts().get("metrics", {}).items()}
    counts = {"documents": "documents", "distinct": "sentences", "stances": "arguments"}
    metrics |= {name: tables.count_rows(steps[s]) for s, name in counts.items() if s in steps}
    metrics["training_pairs"] = tables.count_rows(steps["codes"])
    return metrics | manifests.training_metrics(steps["train"])


def _funnel(steps: Steps) -> Funnel:
    stages = [manifests.stage(text, steps[name]) for name, text in _STAGES.items() if name in steps]
    if "documents" in steps:
        stages.insert(0, Stage("Documents read", steps["documents"].facts()["rows_read"]))
    note = "An argument trains a code for each of its aspects. Open a reason to see samples."
    return Funnel("From documents to arguments", stages, note)


def _topics(grouped: Step) -> Table:
    sizes = Counter(map(code_of, tables.read_rows(grouped, ["topic", "stance", "aspect"])))
    sides: dict[tuple[str, str], dict[str, int]] = {}
    for code, size in sizes.most_common():
        sides.setdefault((code.topic, code.stance), {})[code.aspect] = size
    rows: list[list[str | int]] = [
        [*side, len(aspects), sum(aspects.values()), ", ".join([*aspects][:6])]
        for side, aspects in sorted(sides.items())
    ]
    return Table("Control codes", ["Topic", "Stance", "Codes", "Pairs", "Largest aspects"], rows)


def _comparison(metrics: dict[str, float]) -> Table:
    shown = [name for name in _MEASURES if name in metrics]
    rows: list[list[str | float]] = [
        [system, *(f"{metrics[n + suffix]:.3f}" if n + suffix in metrics else "" for n in shown)]
        for suffix, system in _SYSTEMS.items()
        if any(name + suffix in metrics for name in shown)
    ]
    note = (
        f"METEOR and ROUGE-L are over the {metrics['codes_with_references']:,} codes that have "
        "held-out references. Retrieval returns the training arguments of the same code."
    )
    return Table("Scores", ["System", *(_MEASURES[name] for name in shown)], rows, note)


def _samples(written: list[Row], nearest: Step) -> Table:
    found = nearest.facts()["nearest"]
    rows = [[str(code_of(row)), row["text"], *reversed(found[row["text"]])] for row in written]
    return Table("Samples", ["Code", "Argument", "Nearest training sentence", "Cosine"], rows)


def _summary(written: list[Row], counters: list[Row], metrics: dict[str, float]) -> str:
    def entry(heading: str, text: str, indent: str) -> str:
        return textwrap.fill(
            f"{heading}{text}", 100, initial_indent=indent, subsequent_indent=f"{indent}  "
        )

    lines = ["Arguments", *(entry(f"[{code_of(row)}] ", row["text"], "  ") for row in written)]
    lines += ["", "Counter-arguments"] if counters else []
    for example in counters:
        lines.append(entry("To: ", example["text"], "  "))
        lines += [entry(f"[{code}] ", text, "    ") for code, text in example["replies"]]
    figures = [f"{name} {metrics[name]:.2f}" for name in _HEADLINES if name in metrics]
    return "\n".join([*lines, "", ", ".join(figures)])
