"""`lexmill predict`: a trained model's result for each row of some files, in one file."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

import pyarrow as pa

from lexmill.formats import examples, writing
from lexmill.formats.columns import Columns, Kind
from lexmill.inference.settings import Prediction
from lexmill.runtime import cluster, settings, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.outputs import claimed, find_inputs
from lexmill.runtime.steps import Facts, Plan, Step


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


def predict(name: str, inputs: Sequence[str], out: str, changes: Mapping[str, Any]) -> Facts:
    """Returns the number of `rows`, and of those with each of the `problems`."""
    chosen, write = settings.override(Settings(), changes), writing.writer_for(out)
    out = cluster.durable(out)
    folder, file = posixpath.split(out)
    plan = Plan(f"{folder}/.{file}.parts")  # hidden, and gone once the file is written
    files = find_inputs(inputs)
    if any(storage.lies_in(file.uri, out) for file in files):
        raise UserError(f"--out {storage.redact(out)} is among the inputs. Name another file.")
    if storage.is_folder(out):
        raise UserError(f"--out {storage.redact(out)} is a folder. Name a file.")

    from lexmill.inference.steps import predict_rows
    from lexmill.inference.trained import TrainedModel, find_trained

    model, card = find_trained(name, chosen.task)
    TrainedModel(model, card, chosen.prediction)  # loads nothing, and refuses unfit settings
    if storage.lies_in(out, model.location):
        raise UserError(f"--out {storage.redact(out)} lies in the model's folder. Name another.")
    if chosen.pair_column and card.paired is False:
        raise UserError("The model was trained on single texts, so it takes no pair_column.")
    columns = Columns(chosen.text_column, chosen.pair_column)
    rows = plan.add("rows", examples.read_rows, card.task, files, columns, card.columns)
    table = plan.add("predict", predict_rows, model, card, chosen.prediction, rows)
    problems: Counter[str] = Counter()
    with claimed(plan.out, "_predict.json", {}):
        with cluster.session(chosen.ray):
            plan.run()
        schema = _columns(table)
        with storage.write_atomically(out) as stream:
            write(stream, schema, _parts(table, schema, problems))
        count = tables.count_rows(table)
    storage.remove(plan.out)
    return {"rows": count, "problems": dict(problems)}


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
