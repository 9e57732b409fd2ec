"""The settings of a tagger's head."""

from dataclasses import dataclass

from lexmill.runtime.settings import Count, Positive


@dataclass(frozen=True)
class Head:
    """What lies between the encoder and the tags, beside a linear layer."""

    crf: bool = False
    lstm: Count = 0
    """The units of a BiLSTM in each direction; 0 for none."""
    layers: Positive = 2
    """The BiLSTM's."""
