"""Scored translations as metrics and as blocks."""

from collections.abc import Mapping

from lexmill.formats.records import column_key
from lexmill.report.blocks import Block, Table
from lexmill.runtime.steps import Step


def translation_blocks(scored: Mapping[str, Step]) -> tuple[dict[str, float], list[Block]]:
    """The samples are those of the last set."""
    facts = {name: own.facts() for name, own in scored.items()}
    metrics = {
        column_key(f"{name} {key}"): value
        for name, own in facts.items()
        for key, value in own["metrics"].items()
    }
    if not facts:
        return {}, []
    rows, last = [[name, *own["metrics"].values()] for name, own in facts.items()], [*facts][-1]
    return metrics, [
        Table("Translations", ["Rows", "BLEU", "chrF1", "Right unigrams, %"], rows),
        Table(
            f"Samples: {last}",
            ["Source", "Reference", "Output"],
            facts[last]["samples"],
            folded=True,
        ),
    ]
