"""What a finished `ppa` run shows: each score by language, and its mean."""

from collections.abc import Mapping
from statistics import fmean

from lexmill.report import manifests
from lexmill.report.blocks import Block, Funnel, Table
from lexmill.running import Results, model_parts
from lexmill.runtime.steps import Step


def collect_results(steps: Mapping[str, Step]) -> Results:
    def under(start: str) -> dict[str, Step]:
        return {name.removeprefix(start): s for name, s in steps.items() if name.startswith(start)}

    before, after = under("retrieval-before-"), under("retrieval-after-")
    scores = {
        name: {code: one.facts()["accuracy"] for code, one in own.items()}
        for name, own in (("retrieval_before", before), ("retrieval", after or before))
        if own
    }
    for task in ("nli", "qa"):
        for code, one in under(f"scores-{task}-").items():
            for name, value in one.facts()["scores"].items():
                scores.setdefault(f"{task}_{name}", {})[code] = value
    codes = [*dict.fromkeys(code for own in scores.values() for code in own), "mean"]
    scores = {name: own | {"mean": fmean(own.values())} for name, own in scores.items()}
    metrics = {f"{name}_{code}": v for name, own in scores.items() for code, v in own.items()}
    headline = [name for name in metrics if "_before_" not in name]
    rows = [[name, *(own.get(code, "") for code in codes)] for name, own in scores.items()]
    for task in ("nli", "qa"):
        sources = {code: s.facts()["trained_on"] for code, s in under(f"scores-{task}-").items()}
        rows += [[f"{task} trained on", *(sources.get(c, "") for c in codes)]] * bool(sources)
    table = Table("Scores by language", ["Score", *codes], rows)
    trainings = {name: one for name, one in under("model-").items() if "curve" in one.facts()}
    folders = {
        name: model_parts(one, steps[f"{name.partition('-')[0]}-card"])
        for name, one in trainings.items()
        if not name.endswith("-frozen")
    }
    if answers := under("scores-qa-"):
        folders["predictions"] = {one.path("files"): "" for one in answers.values()}
    blocks: list[Block] = [table]
    if aligned := steps.get("align"):
        metrics |= manifests.training_metrics(aligned)
        if dev := steps.get("dev-retrieval"):
            metrics["dev_retrieval"] = dev.facts()["accuracy"]
        folders["model"] = model_parts(aligned, steps["align-card"])
        stages = [manifests.stage(f"Curated, {code}", s) for code, s in under("curated-").items()]
        stages.append(manifests.stage("Pairs to align on", steps["pairs"]))
        blocks += [
            manifests.loss_curves("Alignment", {"encoder": aligned}),
            Funnel("Pairs", stages),
        ]
    if trainings:
        blocks.append(manifests.loss_curves("Fine-tuning", trainings))
    summary = table.as_text() if rows else "No test set is given, so there are no scores."
    return Results(metrics, blocks, folders, summary, headline)
