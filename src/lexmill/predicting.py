"""`lexmill predict`: a trained model's result for each row of some files, in one file."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from lexmill.formats import writing
from lexmill.formats.columns import Columns, Kind
from lexmill.inference.settings import Prediction
from lexmill.runtime import cluster, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.outputs import claimed, find_inputs
from lexmill.runtime.steps import Facts, Plan, Step

if TYPE_CHECKING:
    from lexmill.inference.applied import Applied


@dataclass(frozen=True)
class Settings(Prediction):
    task: Literal["auto", Kind] = "auto"
    """`embed` takes vectors from any encoder. Else a model's files say what it is for."""
    text_column: str = ""
    pair_column: str = ""
    ray: cluster.RayUse = "auto"

    @property
    def prediction(self) -> Prediction:
        return Prediction(**{field.name: getattr(self, field.name) for field in fields(Prediction)})


class Output:
    """One file of results. The steps that make it lie hidden beside it, until it is written."""

    def __init__(
        self, out: str, inputs: Sequence[str], writers: Mapping[str, writing.Writer] | None = None
    ) -> None:
        self._write, self._uri = writing.writer_for(out, writers or {}), cluster.durable(out)
        self._shown = f"--out {storage.redact(self._uri)}"
        folder, file = posixpath.split(self._uri)
        self.plan, self.files = Plan(f"{folder}/.{file}.parts"), find_inputs(inputs)
        if any(storage.lies_in(file.uri, self._uri) for file in self.files):
            raise UserError(f"{self._shown} is among the inputs. Name another file.")
        if storage.is_folder(self._uri):
            raise UserError(f"{self._shown} is a folder. Name a file.")

    def keep_out_of(self, *folders: str) -> None:
        if any(storage.lies_in(self._uri, folder) for folder in folders):
            raise UserError(f"{self._shown} lies in the model's folder. Name another.")

    @contextmanager
    def made(self, ray: cluster.RayUse) -> Iterator[None]:
        """Runs the plan, whose tables are there until the block ends."""
        with claimed(self.plan.out, "_predict.json", {}):
            with cluster.session(ray):
                self.plan.run()
            yield
        storage.remove(self.plan.out)

    def write(self, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
        with storage.write_atomically(self._uri) as stream:
            self._write(stream, schema, parts)


def predict(trained: "Applied", inputs: Sequence[str], out: str, chosen: Settings) -> Facts:
    """Returns the number of `rows`, and of those with each of the `problems`."""
    from lexmill.inference.steps import predict_rows

    output = Output(out, inputs, trained.writers())
    model, card, plan = trained.model, trained.card, output.plan
    output.keep_out_of(model.location)
    if chosen.pair_column and card.paired is False:
        raise UserError("The model was trained on single texts, so it takes no pair_column.")
    rows = trained.plan_rows(plan, output.files, Columns(chosen.text_column, chosen.pair_column))
    table = plan.add("predict", predict_rows, model, card, chosen.prediction, rows, type(trained))
    with output.made(chosen.ray):
        schema = _columns(table)
        problems = Counter({f"left out, {why}": n for why, n in rows.facts()["rejected"].items()})
        output.write(schema, _parts(table, schema, problems))
        return {"rows": tables.count_rows(table), "problems": dict(problems)}


def _columns(table: Step) -> pa.Schema:
    """Without `pair`, if no row has one."""
    schema = tables.schema_of(table)
    if "pair" in schema.names and all(r["pair"] is None for r in tables.read_rows(table, ["pair"])):
        return schema.remove(schema.names.index("pair"))
    return schema


def _parts(table: Step, schema: pa.Schema, problems: Counter[str]) -> Iterator[pa.Table]:
    for rows in map(tables.read_shard, tables.shard_uris(table)):
        problems.update(rows["problem"].drop_null().to_pylist())
        if "ended" in schema.names:
            problems += Counter({"stopped at max_tokens": rows["ended"].to_pylist().count(False)})
        yield rows.select(schema.names)
