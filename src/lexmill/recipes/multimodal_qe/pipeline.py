"""The steps of `multimodal-qe`: read documents and pictures, train, and score beside baselines."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from lexmill.formats.sets import or_sample, plan_held_out
from lexmill.inference.settings import Prediction
from lexmill.inference.steps import predict_rows, write_card
from lexmill.recipes.multimodal_qe import birnn, documents, features, scoring, units
from lexmill.recipes.multimodal_qe.pictures import plan_images
from lexmill.recipes.multimodal_qe.results import Scored, collect_results
from lexmill.recipes.multimodal_qe.scorer import Scorer, Trained
from lexmill.recipes.multimodal_qe.settings import Level, Settings
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.steps import Plan, Step
from lexmill.training.steps import plan_training


def plan_multimodal_qe(settings: Settings, plan: Plan) -> Callable[[], Results]:
    sample = {"train": "train.csv", "test": "test.csv", "images": "images.csv"}
    data, sees = or_sample(settings.data, __package__, **sample), _sees(settings)
    if sees and not data.images:
        raise UserError("birnn.fusion and components need data.images: pictures, or their vectors.")
    images, is_seen = (
        plan_images(plan, data.images, settings.image_model) if sees else (None, False)
    )
    read = {
        side: plan.add(
            f"read-{side}", documents.read_documents, find_inputs(own), side, settings.scale
        )
        for side, own in (("train", data.train), ("dev", data.dev), ("test", data.test))
        if own
    }
    for side in sorted(read.keys() - {"train"}):
        plan.add(f"apart-{side}", scoring.require_apart, read["train"], read[side], side, sees)
    if not data.dev:
        read["train"], held = plan_held_out(plan, read["train"], data.held_out, 0)
        read |= {"dev": held} if held else {}

    def at(level: Level) -> dict[str, Step]:
        given = level, settings.scale, [images] if images else []
        return {
            s: plan.add(f"{s}-{level}s", units.make_units, read[s], *given) for s in sorted(read)
        }

    is_by_sentence = settings.by_sentence and settings.network != "features"
    learnt: Level = "sentence" if is_by_sentence else settings.level
    rows, taught, whole = at(settings.level), at(learnt), at("document")
    scored: list[Scored] = []
    parts: list[Step] = []

    def plan_models() -> None:
        shape = None if settings.network == "features" else settings.birnn
        own = Trained(
            settings.level, learnt, settings.scale, shape, rows["train"].facts()["image_size"]
        )
        card = replace(own, image_model=settings.image_model * is_seen).card(settings.max_length)
        parts.extend([_train(settings, plan, own, taught), plan.add("card", write_card, card)])
        has_baselines = settings.baselines and tables.count_rows(whole["train"]) >= features.FOLDS
        for side in (s for s in ("dev", "test") if s in rows and tables.count_rows(rows[s])):
            asked = Model.trained_by(parts[0]), card, Prediction(), rows[side], Scorer
            found = plan.add(f"{side}-scores", predict_rows, *asked)
            others = _baselines(settings, plan, whole, side) if has_baselines else None
            scored.append(Scored(side, rows[side], whole[side], found, others))

    plan.then(plan_models)
    return lambda: collect_results(settings, scored, *parts)


def _train(settings: Settings, plan: Plan, own: Trained, rows: Mapping[str, Step]) -> Step:
    if settings.network == "features":
        unit = documents.on_scale(1, own.scale)
        return plan.add("train", features.fit_features, rows["train"], unit, settings.components)
    if settings.network == "bert":
        base = find_model(settings.model)
    else:
        sizes = settings.vocabulary, settings.word_size, settings.seed
        base = Model.trained_by(plan.add("words", birnn.word_table, rows["train"], *sizes))
    shape = settings.birnn, own.image_size, settings.top_layers
    task = birnn.Estimate(base, settings.max_length, *shape)
    return plan_training(
        plan, "train", task, settings.train, settings.seed, rows["train"], rows.get("dev")
    )


def _baselines(
    settings: Settings, plan: Plan, whole: Mapping[str, Step], side: str
) -> tuple[Step, Step]:
    """For documents, from text alone: the simple ones, and the feature model."""
    simple = plan.add(f"{side}-simple", scoring.simple_baselines, whole["train"], whole[side])
    unit = documents.on_scale(1, settings.scale)
    model = Model.trained_by(plan.add("features", features.fit_features, whole["train"], unit, 0))
    card = Trained("document", "document", settings.scale, None).card(settings.max_length)
    return simple, plan.add(
        f"{side}-features", predict_rows, model, card, Prediction(), whole[side], Scorer
    )


def _sees(settings: Settings) -> bool:
    is_neural, shape = settings.network != "features", settings.birnn
    if is_neural and shape.output == "sigmoid" and settings.scale == "mqm":
        raise UserError("birnn.output=sigmoid cannot give negative scores. Take scale=floored.")
    if settings.components if is_neural else shape.fusion != "none":
        raise UserError("components is for network=features, and birnn.fusion for the others.")
    return shape.fusion != "none" or settings.components > 0
