"""From the rows that were read to those that are trained on: their labels, and a held-out share."""

import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from lexmill.formats.columns import Kind
from lexmill.formats.labels import label_key, usual_spellings
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.progress import log
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.runtime.tables import Row

MAX_LABELS = 10_000
MAX_HELD_OUT = 2000


def plan_sides(
    plan: Plan, kind: Kind, read: Mapping[str, Step], held_out: float, seed: int
) -> tuple[Step, dict[str, Step]]:
    """The rows' description, and each set's rows. Without a `dev` set, it is a share of `train`."""
    for side in sorted(read.keys() - {"train"}):
        plan.add(f"compare-{side}", compare, kind, read["train"], read[side], side.split("-")[0])
    about = plan.add(
        "describe", describe, kind, read["train"], [read["dev"]] if "dev" in read else []
    )
    sides = {}
    for side in dict.fromkeys(["train", "dev", *read]):
        is_whole = "dev" in read or side not in ("train", "dev")
        part = (0.0, 0, "all") if is_whole else (held_out, seed, side)
        sides[side] = plan.add(
            f"{side}-rows", split, kind, read.get(side, read["train"]), about, *part
        )
    return about, sides


@step(version=1)
def describe(here: Step, kind: Kind, train: Step, dev: Sequence[Step]) -> Facts:
    """What the model's head must be. Test rows have no say."""
    facts: Facts = {"paired": _always("pair", train)}
    if kind in ("classify", "tag"):
        facts |= _labels(kind, _count_labels(kind, train, *dev))
    elif kind == "regress" or (kind == "embed" and _always("label", train)):
        facts |= _moments(train)
    elif kind == "qa":
        blank = sum(not row["answers"] for row in tables.read_rows(train, ["answers"]))
        if blank:
            log.info("  %s questions have no answer, so the model learns to abstain", f"{blank:,}")
        facts["abstains"] = blank > 0
    return facts


@step(version=1)
def compare(here: Step, kind: Kind, train: Step, other: Step, side: str) -> Facts:
    """Refuses dev or test rows that the model could not be scored on."""
    for column in ("pair", "label"):
        _always(column, train, other)
    if kind in ("classify", "tag"):
        known, theirs = set(map(label_key, _count_labels(kind, train))), _count_labels(kind, other)
        unseen = [label for label in theirs if label_key(label) not in known]
        note = f"data.{side} has labels that data.train lacks: {', '.join(unseen)[:200]}."
        if len(unseen) == len(theirs):
            raise UserError(f"{note} Spell them alike.")
        if unseen:
            log.info("  %s", note)
    return {}


@step(version=1)
def split(
    here: Step, kind: Kind, rows: Step, about: Step, held_out: float, seed: int, side: str
) -> Facts:
    """The rows of one side, `train` or `dev`, or `all` of them. Equal texts go to one side."""
    share = min(held_out, MAX_HELD_OUT / tables.count_rows(rows))
    spellings = {label_key(label): label for label in about.facts().get("labels", ())}
    select = partial(_select, spellings if kind == "classify" else {}, share, seed, side)
    return shards.map_table(here, tables.schema_of(rows), rows, select)


def _select(
    spellings: Mapping[str, str], share: float, seed: int, side: str, rows: Iterator[Row]
) -> Iterator[Row]:
    for row in rows:
        text = " ".join((row["prompt"] or row["text"]).casefold().split())
        is_held_out = shards.stable_hash(f"{seed} {text}") < share * 2**63
        if side == "all" or is_held_out == (side == "dev"):
            label = spellings.get(label_key(row["label"])) if spellings else None
            yield row | {"label": label or row["label"]}


def _always(column: str, *sources: Step) -> bool:
    found = {row[column] is not None for t in sources for row in tables.read_rows(t, [column])}
    if len(found) > 1:
        raise UserError(f"Some of the files have a {column} column, and others have none.")
    return found.pop()


def _count_labels(kind: Kind, *sources: Step) -> Counter[str]:
    counts: Counter[str] = Counter()
    for row in (row for table in sources for row in tables.read_rows(table, ["label", "tags"])):
        counts.update(row["tags"] if kind == "tag" else [row["label"]])
        if len(counts) > MAX_LABELS:
            raise UserError(
                f"There are over {MAX_LABELS:,} different labels. Check data.label_column; for "
                "numbers use task=regress, and for texts task=seq2seq."
            )
    return counts


def _labels(kind: Kind, counts: Counter[str]) -> Facts:
    shown = ", ".join(f"{label[:30]} ({count:,})" for label, count in counts.most_common(20))
    log.info("  labels: %s%s", shown, f", and {len(counts) - 20:,} more" * (len(counts) > 20))
    usual = [*usual_spellings(counts).values()] if kind == "classify" else [*counts]
    if len(usual) < 2:
        raise UserError(
            f"Every row has the label {next(iter(counts))!r}: there is nothing to learn."
        )
    return {"labels": sorted(usual, key=lambda label: (label != "O", label_key(label)))}


def _moments(train: Step) -> Facts:
    def values() -> Iterator[float]:
        return (float(row["label"]) for row in tables.read_rows(train, ["label"]))

    mean = statistics.fmean(values())
    if not (spread := statistics.fmean((value - mean) ** 2 for value in values()) ** 0.5):
        raise UserError(f"Every row has the label {mean:g}: there is nothing to learn.")
    return {"mean": mean, "spread": spread, "top": max(map(abs, values()))}
