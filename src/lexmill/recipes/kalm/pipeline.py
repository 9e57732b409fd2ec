"""The steps of `kalm`: read text and lists, train the tagger, and compare language models."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from lexmill.formats.columns import Columns
from lexmill.formats.sets import named_sets, or_sample, plan_held_out, require_apart
from lexmill.inference.settings import Prediction
from lexmill.inference.steps import predict_rows, write_card
from lexmill.recipes.kalm import gazetteers
from lexmill.recipes.kalm.lexicon import make_lexicon
from lexmill.recipes.kalm.results import Tagger, collect_results
from lexmill.recipes.kalm.settings import Data, Settings
from lexmill.recipes.kalm.task import Typed, TypeTagger
from lexmill.running import Results
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.progress import log
from lexmill.runtime.steps import Plan, Step
from lexmill.tagging.rows import read_tagged
from lexmill.tagging.scores import score_tags
from lexmill.tagging.texts import read_texts
from lexmill.training.steps import encode, measure_loss, plan_training


def plan_kalm(settings: Settings, plan: Plan) -> Callable[[], Results]:
    data = _data(settings.data)
    lists = gazetteers.find_lists(data.gazetteers)
    log.info("The lists' types: %s", ", ".join(lists))
    if settings.train.zero == 3:  # workers would gather the weights unequally often
        raise UserError("kalm's LSTM goes word by word, which ZeRO 3 cannot. Take train.zero=2.")
    shares = _shares(settings, len(lists))
    entries = plan.add("lists", gazetteers.read_lists, lists, data.name_columns)
    given = {"dev": data.dev} | named_sets(data.test)
    sets = {
        n: plan.add(f"read-{n}", read_tagged, find_inputs(own), [*lists], True)
        for n, own in given.items()
        if own
    }
    models = _Models(settings, plan, [*lists], sets)
    text = models.text("text", (*data.train, *data.extra))
    taggers = {0.0: models.tagger("", text, entries)}
    for share in shares:
        harm = [*lists], settings.damage.kind, share, settings.seed
        harmed = plan.add(f"lists-{share:g}", gazetteers.harm, entries, *harm)
        taggers[share] = models.tagger(f"-{share:g}", text, harmed)
    losses = {}
    if data.perplexity:
        require_apart({"train": data.train, "perplexity": data.perplexity})
        text, test = models.text("text", data.train), models.read("perplexity", data.perplexity)
        losses = {
            name: models.one_way(name, text, own, test)
            for name, own in (("kalm", [entries]), ("plain", []))
        }
    return lambda: collect_results(settings, sets, taggers, losses)


@dataclass(frozen=True)
class _Models:
    settings: Settings
    plan: Plan
    types: Sequence[str]
    sets: Mapping[str, Step]
    """With tags."""

    def read(self, name: str, patterns: Sequence[str]) -> Step:
        return self.plan.add(name, read_texts, find_inputs(patterns), Columns(), "auto", TypeTagger)

    def text(self, name: str, patterns: Sequence[str]) -> tuple[Step, Step, Step | None]:
        """All of it, what is trained on, and the rest."""
        whole = self.read(name, patterns)
        return whole, *plan_held_out(self.plan, whole, self.settings.data.held_out, 0)

    def tagger(self, suffix: str, text: tuple[Step, Step, Step | None], entries: Step) -> Tagger:
        own, add = self.settings, self.plan.add
        start, training, task = self._train(f"train{suffix}", text, [entries], 2, own.prior_loss)
        task = replace(task, decode=own.decode)
        found, scored = {}, {}
        for name, rows in self.sets.items():
            systems = {
                name: task,
                f"prior-{name}": replace(task, decode=replace(own.decode, prior=1.0)),
            }
            for system, one in systems.items():
                asked = one.model, one.card(), Prediction(), rows, TypeTagger
                found[system] = rows, add(f"{system}{suffix}-tags", predict_rows, *asked)
            matched = add(f"lists-{name}{suffix}", gazetteers.match_lists, entries, rows)
            found[f"lists-{name}"] = rows, matched
        for system, pair in found.items():
            scored[system] = add(f"{system}{suffix}-scores", score_tags, *pair, system)
        card = add("card", write_card, task.card())
        return Tagger(start, training, card, {name: found[name][1] for name in self.sets}, scored)

    def one_way(
        self, name: str, text: tuple[Step, Step, Step | None], entries: list[Step], test: Step
    ) -> tuple[Step, Step]:
        """Its training, and its loss on `test`."""
        _, training, task = self._train(f"{name}-lm", text, entries, 1, 0.0)
        tokens = self.plan.add(f"{name}-test-tokens", encode, task, test)
        return training, self.plan.add(
            f"{name}-loss", measure_loss, task, self.settings.train, tokens
        )

    def _train(
        self,
        name: str,
        text: tuple[Step, Step, Step | None],
        entries: list[Step],
        ways: int,
        prior: float,
    ) -> tuple[Step, Step, Typed]:
        own, types = self.settings, self.types if entries else []
        sizes = own.vocabulary, own.lstm.word_size, own.seed
        start = self.plan.add(f"{name}-lexicon", make_lexicon, text[0], entries, types, *sizes)
        task = Typed(Model.trained_by(start), own.max_length, own.lstm, ways, prior)
        training = plan_training(self.plan, name, task, own.train, own.seed, *text[1:])
        return start, training, replace(task, model=Model.trained_by(training))


def _shares(settings: Settings, types: int) -> list[float]:
    shares = settings.damage.shares
    if not all(re.fullmatch(r"0?\.\d+|1(\.0*)?|0", share) for share in shares):
        raise UserError(f"damage.shares={','.join(shares)} must be numbers from 0 to 1.")
    if shares and types < 2 and settings.damage.kind == "corrupt":
        raise UserError("With one type, entries cannot be corrupted. Take damage.kind=remove.")
    return sorted(set(map(float, shares)) - {0})


def _data(data: Data) -> Data:
    if not (data.train and data.gazetteers) and data != Data(held_out=data.held_out):
        raise UserError("kalm needs both data.train, which is text, and data.gazetteers.")
    scored = dict.fromkeys(["test", "perplexity"], "test.conll")
    return or_sample(data, __package__, train="train.txt", gazetteers="names", **scored)
