"""How far two sets of annotations agree: two annotators', or the corpus's and a model's."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from lexmill.inference.cards import Card
from lexmill.inference.settings import Prediction
from lexmill.metrics.spans import Counts, counts_by, span_scores, tagged_spans
from lexmill.recipes.sofc.corpus import LAYERS, read_corpus
from lexmill.recipes.sofc.extractor import Extractor
from lexmill.recipes.sofc.sentences import named_papers
from lexmill.recipes.sofc.settings import Settings
from lexmill.report.blocks import Table
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.runtime.tables import Row

UNSCORED = ("experiment_evoking_word", "interconnect_material")
"""The slots that the reference scorer leaves out."""

Mark = tuple[str, int, int, str]
"""A paper, a span of its characters, and a label."""


def plan_agreement(settings: Settings, plan: Plan) -> Callable[[], Results]:
    if not settings.data.corpus:
        raise UserError("data.second goes with data.corpus, the first annotator's.")
    first, second = (
        plan.add(f"read-{name}", read_corpus, find_inputs(files), False)
        for name, files in vars(settings.data).items()
    )
    agreed = plan.add("agreement", compare_annotators, first, second)

    def collect() -> Results:
        metrics, by_type = agreed.facts()["metrics"], agreed.facts()["f1"]
        table = Table("Agreement", ["Measure", "Value"], [*metrics.items()])
        blocks = [table, Table("F1 by type", ["Type", "F1"], [*by_type.items()])]
        return Results(metrics, blocks, summary=table.as_text())

    return collect


@step(version=1)
def compare_annotators(here: Step, first: Step, second: Step) -> Facts:
    """The first counts as gold. Spans count in the sentences that both take for experiments."""
    from sklearn.metrics import accuracy_score, cohen_kappa_score

    papers = [{row["id"]: row for row in tables.read_rows(own)} for own in (first, second)]
    if not (shared := sorted(papers[0].keys() & papers[1].keys())):
        raise UserError("data.corpus and data.second share no paper.")
    for name in shared:
        ours, theirs = ([(s["start"], s["end"]) for s in own[name]["sentences"]] for own in papers)
        if ours != theirs:
            raise UserError(f"data.corpus and data.second split {name} into other sentences.")
    sides = [[(name, s) for name in shared for s in own[name]["sentences"]] for own in papers]
    labels = [[own["is_experiment"] for _, own in side] for side in sides]
    chosen = [{n for n, is_chosen in enumerate(own) if is_chosen} for own in labels]
    metrics = {"kappa": cohen_kappa_score(*labels), "agreement": accuracy_score(*labels)}
    metrics = {name: float(value) for name, value in metrics.items() if value == value}
    metrics |= _named("sentences", Counts.of(*chosen).scores())
    by_type: dict[str, float] = {}
    for layer in LAYERS:
        gold, found = (set(_marks([own[n] for n in chosen[0] & chosen[1]], layer)) for own in sides)
        metrics |= _span_scores(layer, gold, found)
        by_type |= {k: own.f1 for k, own in counts_by(_label, gold, found).items()}
    return {"metrics": metrics, "f1": by_type}


@step(version=1, uses_model=True)
def score_extraction(here: Step, model: Model, corpus: Step, names: Sequence[str]) -> Facts:
    """From the raw texts. A span that is missed with its sentence counts as missed."""
    papers = list(named_papers(corpus, names))
    extract = Extractor(model, Card.read(model.location), Prediction())
    results = extract([paper["text"] for paper in papers])
    records = [
        (p["id"], one) for p, own in zip(papers, results, strict=True) for one in own["experiments"]
    ]
    wanted = [(p["id"], own) for p in papers for own in p["sentences"] if own["is_experiment"]]
    metrics: dict[str, float] = {}
    for layer in LAYERS:
        found = {(n, s["start"], s["end"], s["label"]) for n, own in records for s in own[layer]}
        metrics |= _span_scores(layer, set(_marks(wanted, layer)), found)
    samples = [
        [name, own["text"], "; ".join(f"{slot['label']}: {slot['text']}" for slot in own["slots"])]
        for name, own in tables.spread(records, 8)
    ]
    return {"metrics": metrics, "samples": samples}


def _marks(sentences: Iterable[tuple[str, Row]], layer: str) -> Iterator[Mark]:
    for name, own in sentences:
        for first, end, label in tagged_spans(own[layer]):
            stop = own["starts"][end - 1] + len(own["words"][end - 1])
            yield name, own["starts"][first], stop, label


def _span_scores(layer: str, *sides: set[Mark]) -> dict[str, float]:
    gold, found = ({mark for mark in own if _label(mark) not in UNSCORED} for own in sides)
    return _named(layer, span_scores(_label, gold, found))


def _label(mark: Mark) -> str:
    return mark[3]


def _named(layer: str, scores: dict[str, float]) -> dict[str, float]:
    return {f"{layer}_{name}": value for name, value in scores.items()}
