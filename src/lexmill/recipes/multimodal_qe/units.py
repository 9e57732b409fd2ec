"""What gets a score: a document or each of its sentences, with the vector of its picture."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import torch
import transformers
from PIL import Image, ImageOps

from lexmill.formats.vectors import read_vectors
from lexmill.inference.predictor import Predictor
from lexmill.recipes.multimodal_qe.documents import on_scale
from lexmill.recipes.multimodal_qe.settings import Level, Scale
from lexmill.runtime import storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Array, Batch, Network, PredictingTask

_VECTOR = pa.list_(pa.float32())
SCHEMA = pa.schema(
    dict.fromkeys(["id", "document", "text", "pair"], pa.string())
    | {"label": pa.float64(), "score": pa.float64(), "image": _VECTOR}
)
"""`score` is MQM, and `label` the same on the scale that is asked for."""
IMAGES = pa.schema({"id": pa.string(), "image": _VECTOR})
_PICTURES = ("jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff")


@dataclass(frozen=True)
class See(PredictingTask):
    """A pretrained vision model's pooled vector for the picture in a row's `file`."""

    results = IMAGES

    def build(self, dtype: torch.dtype) -> Network:
        network = self.pretrained(transformers.AutoModel, dtype)
        with self.model.local() as name:
            network.prepare = transformers.AutoImageProcessor.from_pretrained(name)
        return network

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        """As 128 tokens each, which makes passes of 8 pictures on a CPU."""
        for number, row in enumerate(rows):
            yield {"row": number, "input_ids": [0], "size": 128, "file": row["file"]}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        pictures = (_picture(example["file"]) for example in examples)
        pixels = [network.prepare(own, return_tensors="pt").pixel_values for own in pictures]
        return Batch({"pixel_values": torch.cat(pixels)})

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        vectors: torch.Tensor = network(**batch.inputs).pooler_output
        return vectors.flatten(1).float()

    def result(self, row: Row, output: Array) -> Row:
        return {"id": row["file"].name.rpartition("/")[2].rpartition(".")[0], "image": output}


def plan_images(plan: Plan, patterns: Sequence[str], model: str) -> tuple[Step, bool]:
    """A table of vectors, and whether `model` made them from pictures."""
    files = find_inputs(patterns)
    if not (pictures := [f for f in files if f.name.rpartition(".")[2].lower() in _PICTURES]):
        return plan.add("images", read_images, files), False
    if not model:
        raise UserError("The model was trained on given vectors, so it takes no pictures.")
    return plan.add("images", see_images, See(find_model(model, "image_model")), pictures), True


@step(version=1)
def read_images(here: Step, files: Sequence[InputFile]) -> Facts:
    rows = ({"id": name, "image": vector} for name, vector in read_vectors(files))
    return tables.write_table(here, IMAGES, rows)


@step(version=1, uses_model=True)
def see_images(here: Step, task: See, files: Sequence[InputFile]) -> Facts:
    see, chunks = Predictor(task), tables.batched(({"file": file} for file in files), 256)
    rows = (row for own in chunks for row in map(task.result, own, see(own)))
    return tables.write_table(here, IMAGES, rows)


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
            row = (
                dict.fromkeys(["score", "scores"])
                | row
                | {k: row[k] or "" for k in ("text", "pair")}
            )
            if images and row["score"] is not None and row["id"] not in vectors:
                raise UserError(f"data.images has no picture or vector named {row['id']!r}.")
            if level == "sentence" and row["score"] is not None and not row["scores"]:
                raise UserError(
                    f"{row['id']} has no annotations.tsv to score its sentences by. Take "
                    "level=document and by_sentence=no."
                )
            for unit in cut(row, level):
                label = None if unit["score"] is None else on_scale(unit["score"], scale)
                yield unit | {
                    "document": row["id"],
                    "label": label,
                    "image": vectors.get(row["id"]),
                }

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


def _picture(file: InputFile) -> Image.Image:
    """Upright, and on white where it is transparent."""
    try:
        picture = ImageOps.exif_transpose(Image.open(io.BytesIO(storage.read_bytes(file.uri))))
        white = Image.new("RGBA", picture.size, "white")
        return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise UserError(f"{file} is no picture that can be read: {error}") from None
