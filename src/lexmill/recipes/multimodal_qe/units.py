"""What gets a score: a document or each of its sentences, with the vector of its picture."""

from collections.abc import Iterator

import pyarrow as pa

from lexmill.recipes.multimodal_qe.documents import on_scale
from lexmill.recipes.multimodal_qe.pictures import VECTOR
from lexmill.recipes.multimodal_qe.settings import Level, Scale
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Array

SCHEMA = pa.schema(
    dict.fromkeys(["id", "document", "text", "pair"], pa.string())
    | {"label": pa.float64(), "score": pa.float64(), "image": VECTOR}
)
"""`score` is MQM, and `label` the same on the scale that is asked for."""


@step(version=1)
def make_units(
    here: Step, documents: Step, level: Level, scale: Scale, images: list[Step]
) -> Facts:
    """A document without a picture is an error if it has a score. Facts have the `image_size`."""
    vectors: dict[str, Array] = {}
    for shard in map(tables.read_shard, tables.shard_uris(*images)):
        for name, vector in zip(shard["id"].to_pylist(), shard["image"].to_numpy(), strict=True):
            if vectors.setdefault(name, vector) is not vector:
                raise UserError(f"There are two pictures or vectors for {name!r}. Keep one.")

    def rows() -> Iterator[Row]:
        for row in tables.read_rows(documents):
            texts = {key: row[key] or "" for key in ("text", "pair")}
            row = {"score": None, "scores": None} | row | texts
            if images and row["score"] is not None and row["id"] not in vectors:
                raise UserError(f"data.images has no picture or vector named {row['id']!r}.")
            if level == "sentence" and row["score"] is not None and not row["scores"]:
                raise UserError(
                    f"{row['id']} has no annotations.tsv to score its sentences by. Take "
                    "level=document and by_sentence=no."
                )
            for unit in cut(row, level):
                label = None if unit["score"] is None else on_scale(unit["score"], scale)
                image = vectors.get(row["id"])
                yield unit | {"document": row["id"], "label": label, "image": image}

    size = len(next(iter(vectors.values()), ()))
    return tables.write_table(here, SCHEMA, rows()) | {"image_size": size}


def cut(row: Row, level: Level) -> Iterator[Row]:
    sources, targets = row["text"].split("\n"), row["pair"].split("\n")
    if level == "document" or len(sources) == 1 or len(sources) != len(targets):
        yield row
        return
    for number, (text, pair) in enumerate(zip(sources, targets, strict=True)):
        score = {"score": row["scores"][number]} if row.get("scores") else {}
        yield row | {"id": f"{row.get('id')}:{number}", "text": text, "pair": pair} | score
