"""The folder that `ingest` and `curate` write. All but the table's shards starts with `_`."""

import time
from collections.abc import Callable
from typing import Any

from lexmill.report import page
from lexmill.report.blocks import Block, Figures, Funnel, Stage, Table
from lexmill.runtime import cluster, settings, storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.outputs import TABLE_RECORD, claimed
from lexmill.runtime.steps import (
    MANIFEST,
    Facts,
    Step,
    fingerprint,
    read_versioned,
    write_versioned,
)

WHOLE_INPUT = "_steps/whole"
"""For unfinished work that depends on every input, and so is void once any of them changes."""


def write_output(
    name: str, version: int, chosen: Any, inputs: Any, out: str, work: Callable[[Step], Facts]
) -> Facts:
    """Runs or resumes `work`, given the step whose folder is `out`.

    The step's digest covers the settings alone, so that shards outlive a change of other files.
    """
    table = Step(name, fingerprint(name, version, chosen), cluster.durable(out))
    identity = fingerprint(table.digest, inputs)
    with claimed(table.folder, TABLE_RECORD, {"identity": identity}):
        if read_versioned(table.path(TABLE_RECORD))["identity"] != identity:
            if table.is_done() and not chosen.overwrite:
                raise UserError(
                    f"--out {storage.redact(out)} holds the finished result of other inputs or "
                    "settings. Name a new folder, or add overwrite=yes to replace it."
                )
            storage.remove(table.path(MANIFEST))
            storage.remove(table.path(WHOLE_INPUT))
            write_versioned(table.path(TABLE_RECORD), {"identity": identity})
        if not table.is_done():
            started = time.perf_counter()
            with cluster.session(chosen.ray):
                facts = work(table)
            facts["seconds"] = round(time.perf_counter() - started, 2)
            storage.remove_drafts(table.folder)
            storage.write_text(table.path("_report.html"), _report(name, facts, chosen))
            write_versioned(table.path(MANIFEST), facts)
        storage.remove(table.path("_steps"))
        return table.facts()


def summary(facts: Facts) -> str:
    lines = [f"{facts['rows_read']:>12,}  read", f"{facts['rows_kept']:>12,}  kept"]
    return "\n".join(lines + [f"{n:>12,}  {reason}" for reason, n in facts["rejected"].items()])


def _report(name: str, facts: Facts, chosen: Any) -> str:
    read, kept = facts["rows_read"], facts["rows_kept"]
    figures = {
        "rows read": f"{read:,}",
        "rows kept": f"{kept:,}",
        "rows a second, in the last attempt": f"{read / max(facts['seconds'], 0.01):,.0f}",
    }
    stages = [Stage("Read", read), Stage("Kept", kept, facts["rejected"], facts["samples"])]
    blocks: list[Block] = [
        Figures("Result", figures),
        Funnel("What was dropped", stages, "Open a reason to see samples."),
        Table("Settings", ["Key", "Value"], [*settings.as_typed(chosen).items()], folded=True),
    ]
    return page.render(f"Lexmill: {name}", "Rows read are rows kept plus rows dropped.", blocks)
