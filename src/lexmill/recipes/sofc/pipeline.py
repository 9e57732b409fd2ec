"""The steps of `sofc`: read the corpus, and for each fold train and score all models."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from lexmill.curate import parsing
from lexmill.formats.sets import sample_folder
from lexmill.inference.cards import Card
from lexmill.inference.settings import Prediction
from lexmill.inference.steps import predict_rows
from lexmill.recipes.sofc import agreement, baselines, detection, sentences
from lexmill.recipes.sofc.corpus import LAYERS, SPLITS, read_corpus
from lexmill.recipes.sofc.extractor import PARTS
from lexmill.recipes.sofc.results import collect_results
from lexmill.recipes.sofc.settings import Settings
from lexmill.running import Results
from lexmill.runtime import storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.tagging.rows import labels_of, shuffled
from lexmill.tagging.scores import score_tags
from lexmill.tasks.table import subword_table
from lexmill.tasks.tag import Tag
from lexmill.tasks.words import gather_vectors
from lexmill.training.steps import plan_training

Split = Mapping[str, Sequence[str]]
"""The names of the papers to train on, to choose by, and to test on."""


def plan_sofc(settings: Settings, plan: Plan) -> Callable[[], Results]:
    if not (settings.layers or settings.detector_lstm):
        raise UserError("layers=no needs a BiLSTM to detect with. Set detector_lstm=500.")
    model, vectors = find_model(settings.model), find_inputs(settings.vectors)
    if settings.baselines.run and settings.baselines.spacy:
        parsing.require_pipeline(settings.baselines.spacy, "do without it: baselines.spacy=''")
    files = find_inputs(settings.data.corpus or [sample_folder(__package__)])
    corpus = plan.add("corpus", read_corpus, files, True)
    if not settings.layers:
        model = Model.trained_by(plan.add("subwords", subword_table, model))
    folds: list[dict[str, Step]] = []
    whole: dict[str, Step] = {"corpus": corpus}

    def plan_folds() -> None:
        splits = list(_splits(corpus.facts()["papers"], settings.folds))
        for number, split in enumerate(splits, 1):
            prefix = f"fold{number}-" * (settings.folds > 1)
            folds.append(_Fold(settings, plan, prefix, corpus, split, model, vectors).steps())
        own = {"lstm": settings.detector_lstm}
        card = Card("masked_lm", settings.max_length, head=settings.head, recipe="sofc", own=own)
        parts = {name: Model.trained_by(folds[0][name]) for name in PARTS}
        whole["model"] = plan.add("model", assemble, parts, card, folds[0]["sentences-scores"])
        asked = Model.trained_by(whole["model"]), corpus, splits[0]["test"]
        whole["extraction"] = plan.add("extraction", agreement.score_extraction, *asked)

    plan.then(plan_folds)
    return lambda: collect_results(whole, folds)


@step(version=1)
def assemble(here: Step, parts: Mapping[str, Model], card: Card, detected: Step) -> Facts:
    for name, model in parts.items():
        storage.copy_folder(model.location, here.path(f"model/{PARTS[name]}").rstrip("/"))
    own = card.own | {"threshold": detected.facts()["threshold"]}
    replace(card, own=own).write(here.path("model"))
    return {}


def _splits(papers: Split, folds: int) -> Iterator[Split]:
    pool = shuffled([*papers["train"], *papers["dev"]], 0)
    if folds > len(pool):
        raise UserError(f"folds={folds} is more than the {len(pool)} train and dev papers.")
    if folds == 1 and not (papers["train"] and papers["dev"]):
        raise UserError("The metadata needs train and dev papers. Or cross-validate: folds=5.")
    for fold in range(folds):
        dev = pool[fold::folds] if folds > 1 else papers["dev"]
        yield {"train": sorted(set(pool) - set(dev)), "dev": dev, "test": papers["test"]}


@dataclass(frozen=True)
class _Fold:
    settings: Settings
    plan: Plan
    prefix: str
    corpus: Step
    split: Split
    model: Model
    files: Sequence[InputFile]
    """Of word vectors."""

    def steps(self) -> dict[str, Step]:
        """By their names without the fold's."""
        own, add, earlier = self.settings, self.plan.add, set(self.plan)
        rows = {
            side: add(
                self.prefix + side, sentences.all_sentences, self.corpus, self.split[side], 0, 0
            )
            for side in SPLITS
        }
        vectors = None
        if self.files:
            gathered = add(f"{self.prefix}vectors", gather_vectors, self.files, [rows["train"]])
            vectors = Model.trained_by(gathered)
        for layer in reversed(LAYERS):  # a sweep judges the first tagger
            self._tagger(layer, vectors)
        self._detector(rows, vectors)
        if own.baselines.run:
            spacy = own.baselines.spacy
            add(f"{self.prefix}linear", baselines.linear_detectors, spacy, *rows.values())
        return {one.name.removeprefix(self.prefix): one for one in self.plan if one not in earlier}

    def _detector(self, rows: Mapping[str, Step], vectors: Model | None) -> None:
        own, plan, name = self.settings, self.plan, f"{self.prefix}sentences"
        drawn = self.corpus, self.split["train"], own.drop_negatives, own.seed
        learnt = plan.add(f"{name}-rows", sentences.all_sentences, *drawn)
        task = detection.detector(self.model, own.max_length, own.detector_lstm, vectors)
        training = plan_training(
            plan, name, task, own.detect, own.seed, learnt, rows["dev"], key="detect"
        )
        trained = detection.detector(Model.trained_by(training), own.max_length, own.detector_lstm)
        plan.add(f"{name}-scores", detection.score_detector, trained, rows["dev"], rows["test"])

    def _tagger(self, layer: str, vectors: Model | None) -> None:
        own, plan, name = self.settings, self.plan, self.prefix + layer
        select = sentences.experiment_sentences
        train, dev, test = (
            plan.add(f"{name}-{side}", select, self.corpus, self.split[side], layer)
            for side in SPLITS
        )
        labels = labels_of(self.corpus.facts()["types"][layer])
        task = Tag(self.model, own.max_length, labels, own.head, vectors)
        model = Model.trained_by(plan_training(plan, name, task, own.train, own.seed, train, dev))
        asked = model, Card("tag", own.max_length, head=own.head), Prediction()
        found = {
            side: (rows, plan.add(f"{name}-{side}-tags", predict_rows, *asked, rows))
            for side, rows in (("dev", dev), ("test", test))
        }
        if own.baselines.run:
            known = own.baselines.spacy, self.files, train, test
            found["crf"] = test, plan.add(f"{name}-crf", baselines.feature_crf, *known)
            usual = plan.add(f"{name}-lookup", baselines.commonest_tags, train, test)
            found["lookup"] = test, usual
        for system, pair in found.items():
            plan.add(f"{name}-{system}-scores", score_tags, *pair, layer, agreement.UNSCORED)
