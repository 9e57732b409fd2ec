"""Each document's picture as a vector: as it is given, or from a vision model."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import torch
import transformers
from PIL import Image, ImageOps

from lexmill.formats.vectors import read_vectors
from lexmill.inference.predictor import Predictor
from lexmill.runtime import storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Array, Batch, Network, PredictingTask

VECTOR = pa.list_(pa.float32())
IMAGES = pa.schema({"id": pa.string(), "image": VECTOR})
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


def _picture(file: InputFile) -> Image.Image:
    """Upright, and on white where it is transparent."""
    try:
        picture = ImageOps.exif_transpose(Image.open(io.BytesIO(storage.read_bytes(file.uri))))
        white = Image.new("RGBA", picture.size, "white")
        return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise UserError(f"{file} is no picture that can be read: {error}") from None
