"""The steps of `ppa`: curate and select pairs, align, find translations, fine-tune and score."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from lexmill.corpora.parallel import read_pairs
from lexmill.curate.language import two_letter_code
from lexmill.formats import examples
from lexmill.formats.columns import Columns, Kind
from lexmill.formats.sets import plan_held_out, sample_folder
from lexmill.inference.cards import Card
from lexmill.inference.settings import Prediction
from lexmill.inference.steps import predict_rows, write_card
from lexmill.recipes.ppa import pairs, switching, transfer
from lexmill.recipes.ppa.alignment import Align
from lexmill.recipes.ppa.results import collect_results
from lexmill.recipes.ppa.settings import ByLanguage, Data, Labelled, Settings
from lexmill.running import Results
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.reading import InputFile
from lexmill.runtime.settings import override
from lexmill.runtime.steps import Plan, Step
from lexmill.tasks.base import TrainableTask
from lexmill.tasks.classify import Classify
from lexmill.tasks.embed import Embed, embedding
from lexmill.tasks.qa import QA
from lexmill.training.steps import plan_training

Transfer = Literal["nli", "qa"]
Sides = dict[str, dict[str, Step]]
"""For `train` and `test`, the rows of each language."""

_KINDS: dict[Transfer, Kind] = {"nli": "classify", "qa": "qa"}
_FRAME_TOKENS = 3
_SAMPLE = {
    **{f"train.{code}": ("pairs.en", f"pairs.{code}") for code in ("de", "es")},
    **{f"test.{code}": ("test.en", f"test.{code}") for code in ("de", "es")},
    **{
        f"{task}.{side}.{code}": (f"{task}-{side}.csv",)
        for task in _KINDS
        for side in ("train", "test")
        for code in ("en", "de")
    },
}


def plan_ppa(settings: Settings, plan: Plan) -> Callable[[], Results]:
    settings, base = replace(settings, data=_checked(settings)), find_model(settings.model)
    data, how = settings.data, settings.align
    found = _files("data.test", data.test)
    tests = {code: plan.add(f"test-{code}", read_pairs, own) for code, own in found.items()}
    labelled = {name: _read_labelled(plan, name, getattr(data, name)) for name in _KINDS}
    encoders = {"before": base}
    if how.moco or how.words != "none":
        scored = [rows for sides in labelled.values() for rows in sides["test"].values()]
        encoders["after"] = _align(plan, settings, base, [*tests.values(), *scored])
    for stage, model in encoders.items():
        task = embedding(model, data.max_tokens + _FRAME_TOKENS, how.pooling)
        for code, rows in tests.items():
            plan.add(f"retrieval-{stage}-{code}", pairs.find_translations, task, rows)
    for name, sides in labelled.items():
        if sides["train"]:
            _fine_tune(plan, settings, name, encoders.get("after", base), sides)
    return lambda: collect_results(plan.by_name())


def _checked(settings: Settings) -> Data:
    data, train = settings.data, settings.train
    if settings.align.moco and (train.lora or train.weights == "bf16" or train.freeze_epochs):
        raise UserError(
            "MoCo's momentum encoder follows whole weights in 32 bits, in one stage. Leave out "
            "train.lora, train.weights=bf16 and train.freeze_epochs."
        )
    if not any(own.train or own.test for own in (data, data.nli, data.qa)):
        folder = sample_folder(__package__)
        return override(data, {k: [f"{folder}/{n}" for n in own] for k, own in _SAMPLE.items()})
    if not data.train and (settings.align.moco or settings.align.words != "none"):
        raise UserError("There is nothing to align on. Give data.train.de=corpus.en,corpus.de.")
    return data


def _files(key: str, given: ByLanguage) -> dict[str, tuple[InputFile, ...]]:
    for code, patterns in given.items():
        if not (transfer.CODE.fullmatch(code) and patterns):
            raise UserError(
                f"{key}.{code}: expected a language's code and files, as {key}.de=FILE."
            )
    return {code.lower(): find_inputs(own, repeats=True) for code, own in given.items()}


def _read_labelled(plan: Plan, name: Transfer, given: Labelled) -> Sides:
    columns = Columns(given.text_column, given.pair_column, given.label_column)
    known = transfer.LAYOUTS if name == "nli" else ()
    if (given.train or given.test) and "en" not in map(two_letter_code, given.train):
        raise UserError(f"Fine-tuning starts from English. Give data.{name}.train.en.")
    sides: Sides = {"train": {}, "test": {}}
    for side, found in sides.items():
        key = f"data.{name}.{side}"
        for code, files in _files(key, getattr(given, side)).items():
            own = f"{name}-{side}-{code}"
            layout = columns, known, f"data.{name}."
            rows = plan.add(f"read-{own}", examples.read_labelled, _KINDS[name], files, *layout)
            found[code] = plan.add(own, transfer.settle_rows, rows, code, f"{key}.{code}")
    return sides


def _align(plan: Plan, settings: Settings, base: Model, tests: list[Step]) -> Model:
    data, length = settings.data, settings.data.max_tokens + _FRAME_TOKENS
    if 0 < base.positions() < length:
        raise UserError(f"{base.location} takes {base.positions()} tokens. Lower data.max_tokens.")
    curated = [
        plan.add(f"curated-{code}", pairs.curate_pairs, files, tests)
        for code, files in _files("data.train", data.train).items()
    ]
    lengths = data.min_tokens, data.max_tokens
    rows = plan.add("pairs", pairs.select_pairs, Embed(base), curated, lengths, data.pairs)
    task = Align(base, length, settings.align)
    plan.add("align-card", write_card, Card("embed", length, pooling=settings.align.pooling))
    rows, dev = plan_held_out(plan, rows, data.held_out, settings.seed)
    training = plan_training(plan, "align", task, settings.train, settings.seed, rows, dev)
    aligned = Model.trained_by(training)
    if dev:
        encoder = embedding(aligned, length, settings.align.pooling)
        plan.add("dev-retrieval", pairs.find_translations, encoder, dev)
    return aligned


def _fine_tune(plan: Plan, settings: Settings, name: Transfer, model: Model, sides: Sides) -> None:
    """A model for English, and in translate-train one for each other language that has rows."""
    length, training = getattr(settings.data, name).max_length, getattr(settings, name)
    english = next(code for code in sides["train"] if two_letter_code(code) == "en")
    others = [code for code in sides["train"] if code != english]
    if settings.transfer == "zero_shot":
        others = []
    elif not others:
        raise UserError(f"Translate-train needs translations, such as data.{name}.train.de.")
    plain = Classify(model, length, transfer.LABELS) if name == "nli" else QA(model, length)
    models = {}
    for code in (english, *others):
        task: TrainableTask = plain
        rows, own = sides["train"][code], training
        if settings.switch and code != english:
            key, originals = f"data.{name}.train.{code}", sides["train"][english]
            rows = plan.add(f"switched-{name}-{code}", switching.switch_codes, rows, originals, key)
            task = switching.Switched(model, length, plain=plain)
            own = replace(training, batch_size=max(training.batch_size // 2, 1))
        folder = name if code == english else f"{name}-{code}"
        sets = plan_held_out(plan, rows, settings.data.held_out * (code == english), settings.seed)
        trained = plan_training(plan, f"model-{folder}", task, own, settings.seed, *sets, key=name)
        models[code] = Model.trained_by(trained)
    layouts = transfer.LAYOUTS[:-1] if name == "nli" else ()
    card = Card(_KINDS[name], length, paired=True, layouts=layouts)
    plan.add(f"{name}-card", write_card, card)
    score = transfer.score_nli if name == "nli" else transfer.score_qa
    for code, rows in sides["test"].items():
        alike = (own for own in (code, *models) if two_letter_code(own) == two_letter_code(code))
        chosen = models[source := next(filter(models.__contains__, alike), english)]
        results = plan.add(f"results-{name}-{code}", predict_rows, chosen, card, Prediction(), rows)
        plan.add(f"scores-{name}-{code}", score, rows, results, code, source)
