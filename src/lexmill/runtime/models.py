"""Names of models: a hub id, a folder, or the result of a training step."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from lexmill.runtime import reading, storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Step


@dataclass(frozen=True)
class Model:
    """`origin` identifies the weights for a step's hash; `location` is where they load from."""

    origin: str | Step
    location: str = field(metadata={"placement": True, "input": True})
    on_hub: bool = False

    @classmethod
    def trained_by(cls, training: Step) -> "Model":
        return cls(training, training.path("model"))

    def config(self) -> dict[str, Any]:
        """Its `config.json`."""
        return _read_config(self)

    def config_uri(self) -> str:
        return _hub_config(self.location) if self.on_hub else f"{self.location}/config.json"

    def positions(self) -> int:
        """The most tokens that it can take, or 0 if it has no limit."""
        config = self.config()
        count = int(config.get("max_position_embeddings") or config.get("n_positions") or 0)
        # These number their positions from the one after the padding token's id.
        is_offset = re.search(
            "roberta|camembert|mpnet|longformer|luke", config.get("model_type", "")
        )
        return count - 2 if count and is_offset else count

    @contextmanager
    def local(self) -> Iterator[str]:
        """What `from_pretrained` takes."""
        if self.on_hub:
            yield self.location
        else:
            with storage.reading_folder(self.location) as folder:
                yield str(folder)


@lru_cache(maxsize=32)
def _read_config(model: Model) -> dict[str, Any]:
    uri = model.config_uri()
    try:
        return dict(storage.read_json(uri))
    except ValueError as error:
        raise UserError(f"{storage.redact(uri)} is not a JSON object: {error}.") from None


def _hub_config(name: str) -> str:
    """Another node than the driver's may not have fetched it yet."""
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(name, "config.json")
    is_cached = isinstance(cached, str)
    return str(cached if is_cached else huggingface_hub.hf_hub_download(name, "config.json"))


def find_model(name: str, key: str = "model") -> Model:
    """Checks that a model can be had, without fetching its weights. `key` names the setting."""
    if storage.exists(f"{name}/config.json"):
        stamps = repr([(file.name, file.size, file.stamp) for file in reading.find_files([name])])
        return Model(hashlib.sha256(stamps.encode()).hexdigest(), storage.absolute(name))
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise UserError(f"{key}={storage.redact(name)}: no folder with a config.json is there.")
    try:
        _hub_config(name)
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise UserError(
            f"{key}={name} is neither a folder with a config.json nor a model that the "
            f"Hugging Face hub would give ({cause}). Check the name, or name a folder."
        ) from None
    return Model(name, name, on_hub=True)
