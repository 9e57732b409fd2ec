"""What a finished `lexical-unmt` run shows: translations, and the lexicon at each stage."""

from collections.abc import Mapping

from lexmill.recipes.lexical_unmt.network import LANGUAGES
from lexmill.report import manifests
from lexmill.report.blocks import Dots, Funnel, Table
from lexmill.report.translations import translation_blocks
from lexmill.running import Results, model_parts
from lexmill.runtime.steps import Step

_MEASURES = {"cosine": "Cosine", "csls": "CSLS", "same": "The same string", "coverage": "Coverage"}
_TRAININGS = {"pretrain-first": "first language", "pretrain": "masked", "train": "translator"}


def collect_results(steps: Mapping[str, Step]) -> Results:
    def ending(end: str) -> dict[str, Step]:
        return {name.removesuffix(end): own for name, own in steps.items() if name.endswith(end)}

    scored = ending("-scores")
    lexicons = {name: own.facts() for name, own in ending("-lexicon").items()}
    metrics, blocks = translation_blocks(scored)
    headline = [key for key in metrics if not key.startswith("copy")]
    if lexicons:
        scores = {name: own["scores"] for name, own in lexicons.items()}
        metrics |= {
            f"{name}_{key}": value for name, own in scores.items() for key, value in own.items()
        }
        headline += ["masked_csls", "translator_csls"]
        rows = [[name, *(own.get(key, "") for key in _MEASURES)] for name, own in scores.items()]
        note = (
            "Precision at 1, over the dictionary's words that the texts have with one of their "
            "answers."
        )
        series = {
            _MEASURES[key]: {n: own.get(key, 0) for n, own in scores.items()}
            for key in ("cosine", "csls")
        }
        blocks += [
            Table("Lexicon", ["Vectors", *_MEASURES.values()], rows, note),
            Dots(
                "The lexicon, stage by stage",
                "precision at 1",
                series,
                "The line is that of the same string.",
                scores["masked"].get("same"),
            ),
            Table(
                "Induced words",
                ["Word", "Nearest"],
                lexicons["translator"].get("samples", []),
                folded=True,
            ),
        ]
    blocks += [
        manifests.loss_curves(
            "Loss", {text: steps[name] for name, text in _TRAININGS.items() if name in steps}
        ),
        Funnel(
            "Text", [manifests.stage(name, steps[name]) for name in (*LANGUAGES, "train-tokens")]
        ),
    ]
    own = [one for name, one in scored.items() if not name.startswith("copy")]
    folders = {"model": model_parts(steps["train"], steps["card"])}
    folders |= {"predictions": {one.path("files"): "" for one in own}} if own else {}
    shown = (one.as_text() for one in blocks if isinstance(one, Table) and not one.folded)
    outcome = [counts for one in own[-2:] for counts in one.facts()["counts"]] or None
    summary = "\n\n".join(shown) or "Nothing is scored without data.test or data.dictionary."
    metrics |= manifests.training_metrics(steps["train"])
    return Results(metrics, blocks, folders, summary, headline, outcome)
