"""The labellers that are trained where there is labelled data, and their scores."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal

import pyarrow as pa

from lexmill.curate.sentences import sentence_key
from lexmill.formats import arguments as files
from lexmill.inference.predictor import Predictor
from lexmill.metrics.labels import correlations, f1_by_label, macro_f1
from lexmill.recipes.argctrl import aspects
from lexmill.recipes.argctrl.labelling import topics_and_texts
from lexmill.recipes.argctrl.settings import Supervised
from lexmill.recipes.argctrl.stance import ARGUMENT_LABELS, STANCE_LABELS
from lexmill.recipes.argctrl.topics import claims, topic_name, with_claim
from lexmill.runtime import reading, tables
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.reading import InputFile
from lexmill.runtime.shards import stable_hash
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row
from lexmill.tasks.classify import Classify, Regress
from lexmill.tasks.tag import Tag
from lexmill.training.steps import plan_training

Kind = Literal["argument", "stance", "tagger", "ranker", "quality"]
KINDS: tuple[Kind, ...] = ("argument", "stance", "tagger", "ranker", "quality")

_WORDS = pa.list_(pa.string())
_COMMON = {"topic": pa.string(), "text": pa.string(), "pair": pa.string(), "label": pa.string()}
LABELLED = pa.schema(_COMMON | {"split": pa.string(), "spans": pa.list_(pa.list_(pa.int32()))})
EXAMPLES = pa.schema(_COMMON | {"words": _WORDS, "tags": _WORDS})


def plan_reading(
    plan: Plan, kind: Kind, settings: Supervised, seed: int, theses: dict[str, str]
) -> Step:
    inputs = reading.find_files(settings.data)
    held = {"dev": settings.dev_topics, "test": settings.test_topics}
    labelled = plan.add(f"{kind}-data", read_labelled, kind, inputs, held, seed)
    if theses and kind not in ("tagger", "ranker"):
        return plan.add(f"{kind}-theses", pair_with_theses, labelled, theses)
    return labelled


def plan_labeller(
    plan: Plan, kind: Kind, settings: Supervised, seed: int, labelled: Step, top: int
) -> Model:
    base, length = find_model(settings.model, f"{kind}.model"), settings.max_length
    task = {
        "argument": Classify(base, length, ARGUMENT_LABELS),
        "stance": Classify(base, length, STANCE_LABELS),
        "tagger": Tag(base, length),
    }.get(kind, Regress(base, length))
    train, dev = (plan.add(f"{kind}-{s}", examples, kind, labelled, s) for s in ("train", "dev"))
    key = f"{kind}.train"
    training = plan_training(plan, kind, task, settings.train, seed, train, dev, key=key)
    model = Model.trained_by(training)
    top *= kind == "ranker"  # so that no other step depends on it
    plan.add(f"{kind}-scores", score_labeller, kind, model, labelled, top)
    return model


@step(version=1)
def read_labelled(
    here: Step,
    kind: Kind,
    inputs: Sequence[InputFile],
    held: Mapping[str, Sequence[str]],
    seed: int,
) -> Facts:
    """Splits by topic if `held` names any, else by the data's own column, else 70:10:20."""
    outcomes = list(_read(kind, inputs))
    rows = [row for row in outcomes if not isinstance(row, Rejected)]
    split_of = {topic_name(name): split for split, names in held.items() for name in names}
    present = {topic_name(row["topic"]) for row in rows}
    for name in split_of.keys() - present:
        raise UserError(f"{kind}.data has no topic {name!r}. {suggest(name, present)}")
    for row in rows:
        tenth = stable_hash(f"{seed} {sentence_key(row['text'])}") % 10
        drawn = "train" if tenth < 7 else "dev" if tenth == 7 else "test"
        own = split_of.get(topic_name(row["topic"]), "train") if split_of else row["split"]
        row["split"] = own or drawn
        row["pair"], row["label"] = claims(row["topic"])[0], str(row.get("label", ""))
    labels = {row["label"] for row in rows if row["split"] == "train"}
    if not labels:
        raise UserError(f"{kind}.data leaves no row to train on.")
    if kind in ("argument", "stance", "quality") and len(labels) == 1:
        raise UserError(f"Every training row of {kind}.data has the label {labels.pop()}.")
    return tables.write_table(here, LABELLED, outcomes)


@step(version=1)
def pair_with_theses(here: Step, labelled: Step, theses: dict[str, str]) -> Facts:
    """A labeller must learn from the claims that it will be asked about."""
    rows = (with_claim(row, theses) for row in tables.read_rows(labelled))
    return tables.write_table(here, LABELLED, rows)


@step(version=1)
def examples(here: Step, kind: Kind, labelled: Step, split: str) -> Facts:
    expand: Callable[[Row], Iterable[Row]] = {"tagger": _tagged, "ranker": _ngrams}.get(
        kind, lambda row: [row]
    )
    rows = (example for row in _split(labelled, split) for example in expand(row))
    return tables.write_table(here, EXAMPLES, rows)


@step(version=1, uses_model=True)
def score_labeller(here: Step, kind: Kind, model: Model, labelled: Step, top: int) -> Facts:
    metrics: dict[str, float] = {}
    for split, prefix in (("dev", f"{kind}_dev"), ("test", kind)):
        if rows := _split(labelled, split):
            scores = _score(kind, model, rows, top)
            metrics |= {f"{prefix}_{name}": value for name, value in scores.items()}
    return {"metrics": metrics}


def score_aspects(spec: aspects.AspectModel, rows: list[Row]) -> dict[str, float]:
    """Macro F1 over B, I and O on all tokens pooled; for rankers, recall of whole aspects too."""
    finder = aspects.AspectFinder(spec)
    ranked = None if spec.method == "tagger" else finder.rank(*topics_and_texts(rows))
    found = [aspects.best_apart(r, spec.top) for r in ranked or ()]
    gold, predicted = [], []
    for row, spans in zip(rows, found or finder.find(*topics_and_texts(rows)), strict=True):
        gold += aspects.bio_tags(aspects.tokens(row["text"]), row["spans"])
        predicted += aspects.bio_tags(aspects.tokens(row["text"]), spans)
    scores = {f"f1_{t.lower()}": f1 for t, f1 in f1_by_label(gold, predicted, Tag.labels).items()}
    for k in (5, 10, 15, 20) if ranked else ():
        pairs = zip(rows, ranked or (), strict=True)
        hits = [tuple(span) in own[:k] for row, own in pairs for span in row["spans"]]
        scores[f"recall_at_{k}"] = sum(hits) / max(len(hits), 1)
    return {"macro_f1": macro_f1(gold, predicted, Tag.labels), **scores}


def _read(kind: Kind, inputs: Sequence[InputFile]) -> Iterator[Outcome]:
    if kind in ("tagger", "ranker"):
        yield from files.read_aspects(inputs)
    elif kind == "quality":
        yield from files.read_quality(inputs)
    else:
        for row in files.read_stances(inputs):
            is_argument = row["label"] != files.NO_ARGUMENT
            if kind == "argument":
                yield row | {"label": ARGUMENT_LABELS[is_argument]}
            else:
                yield row if is_argument else Rejected("not an argument", row["text"])


def _split(labelled: Step, split: str) -> list[Row]:
    return list(tables.read_rows(labelled, where=("split", split)))


def _tagged(row: Row) -> list[Row]:
    spans = aspects.tokens(row["text"])
    words = [row["text"][start:end] for start, end in spans]
    return [{"words": words, "tags": aspects.bio_tags(spans, row["spans"])}]


def _ngrams(row: Row) -> Iterator[Row]:
    """Each candidate, with the share of its tokens that lie in an aspect as the target."""
    spans = aspects.tokens(row["text"])
    tags = aspects.bio_tags(spans, row["spans"])
    for start, end in aspects.candidates(row["text"]):
        inside = [tag != "O" for (a, _), tag in zip(spans, tags, strict=True) if start <= a < end]
        target = str(sum(inside) / len(inside))
        yield {"text": row["text"], "pair": row["text"][start:end], "label": target}


def _score(kind: Kind, model: Model, rows: list[Row], top: int) -> dict[str, float]:
    if kind == "tagger" or kind == "ranker":
        return score_aspects(aspects.AspectModel(kind, model, top), rows)
    outputs = Predictor(Classify(model), "auto")(rows)
    if kind == "quality":
        gold = [float(row["label"]) for row in rows]
        return correlations(gold, [float(output[0]) for output in outputs])
    labels = ARGUMENT_LABELS if kind == "argument" else STANCE_LABELS
    predicted = [labels[output.argmax()] for output in outputs]
    return {"macro_f1": macro_f1([row["label"] for row in rows], predicted, labels)}
