"""What both linking recipes do with their steps."""

from lexmill.inference.settings import LINKER_CARD
from lexmill.retrieval.building import listing_of
from lexmill.retrieval.index import Index
from lexmill.runtime.steps import Facts, Step, step, write_versioned


def open_index(index: Step) -> Index:
    """One that `plan_index` made."""
    return Index(*listing_of(index))


@step(version=1)
def write_card(here: Step, recipe: str, ranker: Facts) -> Facts:
    write_versioned(here.path(f"files/{LINKER_CARD}"), {"recipe": recipe, "ranker": ranker})
    return {}
