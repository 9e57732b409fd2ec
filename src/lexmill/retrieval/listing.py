"""`index.json`, which says what an index is made of. Replacing it is what changes the index."""

import io
from collections.abc import Collection
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from lexmill.inference.settings import LISTING
from lexmill.retrieval import parts
from lexmill.retrieval.parts import Listed
from lexmill.runtime import storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.steps import fingerprint, read_versioned, write_versioned


@dataclass(frozen=True)
class Listing:
    """The paths are relative to the index's folder."""

    encoder: str
    weights: str
    """Of trigrams. They stay as the first build left them, so that adding changes no score."""
    attributes: tuple[str, ...]
    """The knowledge base's commonest."""
    parts: tuple[Listed, ...]
    built: str = ""
    """A hash of the inputs and settings of the first build."""

    @classmethod
    def read(cls, root: str) -> "Listing":
        if not storage.exists(f"{root}/{LISTING}"):
            raise UserError(f"{storage.redact(root)} holds no index. `lexmill index` builds one.")
        return msgspec.convert(read_versioned(f"{root}/{LISTING}"), cls)

    def write(self, root: str) -> None:
        write_versioned(f"{root}/{LISTING}", msgspec.to_builtins(self))

    def model(self, root: str) -> Model:
        return Model(self.encoder, f"{root}/{self.encoder}/model")

    def paths(self) -> list[str]:
        own = (path for part in self.parts for path in (part.folder, part.removed) if path)
        return [self.encoder, self.weights, *own]

    def count(self, root: str) -> int:
        return sum(int(part.alive(root).sum()) for part in self.parts)

    def without(self, root: str, ids: Collection[str]) -> tuple["Listing", set[str]]:
        """The listing less these entities, and which of them it had."""
        kept: list[Listed] = []
        found: set[str] = set()
        for part in self.parts:
            alive = part.alive(root)
            if ids and (rows := parts.rows_with(f"{root}/{part.folder}", alive, ids)):
                found |= rows.keys()
                alive[[*rows.values()]] = False
                removed = np.flatnonzero(~alive)
                name = f"removed/{fingerprint(part.folder, removed.tolist())}.npy"
                np.save(content := io.BytesIO(), removed)
                with storage.write_atomically(f"{root}/{name}") as stream:
                    stream.write(content.getvalue())
                part = replace(part, removed=name)
            if alive.any():
                kept.append(part)
        return replace(self, parts=tuple(kept)), found
