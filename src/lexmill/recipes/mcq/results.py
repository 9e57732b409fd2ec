"""What a finished `mcq` run shows: accuracies, how hard the distractors are, and the questions."""

from collections import Counter
from collections.abc import Mapping

from lexmill.formats.records import column_key
from lexmill.report import manifests
from lexmill.report.blocks import Bars, Block, Dots, Funnel, Table
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.steps import Step
from lexmill.runtime.tables import Row

SAMPLES = 20
_EASIEST = (
    " The questions were made from the test questions' own supports, which is the easiest setting."
)
_STAGES = {"text": "Texts", "pages": "Pages", "ask": "Questions", "random": "With distractors"}


def collect_results(is_easiest: bool, steps: Mapping[str, Step]) -> Results:
    scores = {
        n.removesuffix("-scores"): own.facts() for n, own in steps.items() if n.endswith("-scores")
    }
    kinds = Counter(row["kind"] for row in tables.read_rows(steps["refined"], ["kind"]))
    metrics = manifests.training_metrics(steps.get("train") or steps["rank"])
    metrics |= {f"{kind}_questions": count for kind, count in kinds.items()}
    metrics["questions"] = kinds.total()
    metrics |= {
        column_key(f"{n} {key}"): own[key]
        for n, own in scores.items()
        for key in ("accuracy", "margin")
    }
    note = (
        "With Wald's 95% intervals. `dev` is the model that was tuned on random distractors, on "
        "held-out generated questions: the lower, the harder their distractors."
    )
    easiest = _EASIEST if is_easiest else ""
    table = Table(
        "Accuracy",
        ["Rows and model", "Accuracy", "±"],
        [[n, own["accuracy"], own["margin"]] for n, own in scores.items()],
        note + easiest,
    )
    dots = {
        n: [(a := own["accuracy"]), a - own["margin"], a + own["margin"]]
        for n, own in scores.items()
    }
    both = zip(tables.read_rows(steps["random"]), tables.read_rows(steps["refined"]), strict=True)
    rows = [
        [random["text"], random["answer"], _wrong(random), _wrong(refined)]
        for random, refined in tables.spread([*both], SAMPLES)
    ]
    trainings = {n: own for n, own in steps.items() if "curve" in own.facts()}
    answering: list[Block] = [Dots("Answering", "accuracy", {"with its 95% interval": dots}), table]
    blocks: list[Block] = [
        *answering * bool(scores),
        Table("Questions", ["Question", "Answer", "Random", "Refined"], rows, "Evenly spaced."),
        Bars("Kinds", {kind: count / kinds.total() for kind, count in kinds.most_common()}),
        Funnel(
            "From text to questions",
            [manifests.stage(text, steps[n]) for n, text in _STAGES.items() if n in steps],
        ),
        manifests.loss_curves("Loss", trainings),
    ]
    parts = [
        steps["rank"].path("model"),
        steps["card"].path("files"),
        steps["random"].path("files"),
    ]
    folders = {
        "model": dict.fromkeys(parts, ""),
        "questions": {steps[f"export-{n}"].path("files"): "" for n in ("random", "refined")},
    }
    folders |= {"answerer": {steps["train"].path("model"): ""}} if "train" in steps else {}
    summary = f"{kinds.total():,} questions, in the run's questions/.{easiest}"
    if scores:
        summary += f"\n\n{table.as_text()}"
    headline = [key for key in metrics if key.endswith("_accuracy")] or ["questions"]
    return Results(metrics, blocks, folders, summary, headline)


def _wrong(row: Row) -> str:
    return " | ".join(own for own in row["choices"] if own != row["answer"])
