"""What travels in `model/` beside the weights: the codes, the topics and the labellers."""

from collections import Counter
from dataclasses import asdict, dataclass

import msgspec

from lexmill.formats.argctrl_files import Code, read_codes, write_codes
from lexmill.recipes.argctrl.aspects import AspectModel
from lexmill.recipes.argctrl.documents import code_of
from lexmill.recipes.argctrl.novelty import TrainingText
from lexmill.recipes.argctrl.settings import Generation
from lexmill.recipes.argctrl.stance import StanceModels
from lexmill.recipes.argctrl.topics import Topic, find_topic
from lexmill.runtime import reading, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.steps import Facts, Step, read_versioned, step, write_versioned

CARD = "argctrl.json"
CODES = "control_codes.jsonl"
TRAINING_TEXT = "training_text.npy"


@dataclass(frozen=True)
class Bundle:
    """All that an arguer needs. `index` holds the codes and the training text's hashes."""

    model: Model
    index: Step | str
    stance: StanceModels
    aspects: AspectModel
    topics: tuple[Topic, ...]
    generation: Generation

    def codes(self) -> list[Code]:
        return read_codes([reading.one_file(self._file(CODES))])

    def training_text(self) -> TrainingText:
        return TrainingText.load(self._file(TRAINING_TEXT))

    def topic(self, name: str) -> Topic:
        return find_topic(name, self.topics)

    def labeller_folders(self) -> dict[str, str]:
        """The labellers that no hub can give, and their places in the model's folder."""
        return {m.location: f"labellers/{n}" for n, m in self.labellers().items() if not m.on_hub}

    def labellers(self) -> dict[str, Model]:
        return {"stance": self.stance.sides, "aspects": self.aspects.model}

    def _file(self, name: str) -> str:
        return (
            self.index.path(f"files/{name}")
            if isinstance(self.index, Step)
            else f"{self.index}/{name}"
        )

    @classmethod
    def load(cls, uri: str) -> "Bundle":
        """From a run's folder, or from its `model/`."""
        base = storage.absolute(uri)
        folder = next((f for f in (base, f"{base}/model") if storage.exists(f"{f}/{CARD}")), None)
        if folder is None:
            raise UserError(f"{storage.redact(uri)} is no finished argctrl run: it has no {CARD}.")
        card = read_versioned(f"{folder}/{CARD}")
        if not storage.exists(f"{folder}/config.json"):
            raise UserError(f"{folder} is not finished. Run its command again first.")

        def labeller(name: str) -> Model:
            place = card["labellers"][name]
            return find_model(
                place["hub"] if "hub" in place else f"{folder}/{place['folder']}", name
            )

        generation = msgspec.convert(card["generation"], Generation)
        topics, precision = msgspec.convert(card["topics"], tuple[Topic, ...]), generation.precision
        stance = StanceModels(
            labeller("stance"), card["stance_trained"], precision=precision, theses=card["theses"]
        )
        method, count = card["aspect_method"], card["aspect_count"]
        aspects = AspectModel(method, labeller("aspects"), count, precision, topics)
        return cls(find_model(folder), folder, stance, aspects, topics, generation)


@step(version=1)
def index_training(here: Step, grouped: Step) -> Facts:
    codes = Counter(map(code_of, tables.read_rows(grouped, ["topic", "stance", "aspect"])))
    write_codes(here.path(f"files/{CODES}"), codes)
    sentences = (row["text"] for row in tables.read_rows(grouped, ["text"]))
    TrainingText.of(sentences).save(here.path(f"files/{TRAINING_TEXT}"))
    return {"metrics": {"codes": len(codes)}}


@step(version=1)
def write_card(here: Step, bundle: Bundle) -> Facts:
    folders = bundle.labeller_folders()
    card = {
        "topics": [asdict(topic) for topic in bundle.topics],
        "labellers": {
            name: {"hub": model.location} if model.on_hub else {"folder": folders[model.location]}
            for name, model in bundle.labellers().items()
        },
        "stance_trained": bundle.stance.trained,
        "theses": bundle.stance.theses,
        "aspect_method": bundle.aspects.method,
        "aspect_count": bundle.aspects.top,
        "generation": asdict(bundle.generation),
    }
    write_versioned(here.path(f"files/{CARD}"), card)
    return {}
