"""The settings with which any recipe is run several times: with other seeds, and in variants."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.settings import Positive, placement

Variants = Mapping[str, Mapping[str, Any]]
"""By name, the settings that each changes."""


@dataclass(frozen=True, kw_only=True)
class Compared:
    runs: Positive = placement(1)
    """Of each variant, with seeds from the given one up."""
    ablation: str = placement("no")
    """The name of a set of variants that the recipe has."""
    variants: dict[str, str] = placement({})
    """One's own, as `variants.NAME.KEY=VALUE`."""

    def asked_variants(self, ablations: Mapping[str, Variants]) -> Variants:
        known = {"no": {}, **ablations}
        if (ablation := self.ablation.lower()) not in known:
            raise UserError(f"There is no ablation {self.ablation!r}. {suggest(ablation, known)}")
        found = {name: dict(changes) for name, changes in known[ablation].items()}
        for dotted, value in self.variants.items():
            name, _, key = dotted.partition(".")
            if not (re.fullmatch(r"[\w-]+", name) and key):
                raise UserError(f"Expected variants.NAME.KEY=VALUE, got variants.{dotted}={value}.")
            if key.partition(".")[0].lower() in ("ablation", "variants", "ray"):
                raise UserError(f"variants.{dotted}: all variants share {key}.")
            found.setdefault(name, {})[key] = value
        return found
