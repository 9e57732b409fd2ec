"""Writes arguments for control codes, and counter-arguments for a text."""

import difflib
import heapq
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from lexmill.curate.sentences import is_finished, sentence_key, split_sentences
from lexmill.curate.words import Phrase, folded, words
from lexmill.formats.argctrl_files import Code
from lexmill.formats.arguments import CON, OPPOSITE, PRO
from lexmill.inference.generator import Completion, Generator, Request
from lexmill.recipes.argctrl.aspects import AspectFinder
from lexmill.recipes.argctrl.bundle import Bundle
from lexmill.recipes.argctrl.documents import aspect_key, aspect_name, code_key, prompt
from lexmill.recipes.argctrl.novelty import TrainingText
from lexmill.recipes.argctrl.stance import StanceLabeller
from lexmill.recipes.argctrl.topics import topic_name
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.settings import override
from lexmill.tasks.causal import CausalLM

MIN_WORDS = 6
MAX_COUNTER_CHARS = 20_000
# In log-odds of the stance: what a sample needs to pass, and beyond which fluency decides.
CLEAR, CERTAIN = 1.5, 3.0


@dataclass(frozen=True)
class Answer:
    code: Code
    arguments: list[str]
    warning: str = ""

    def as_dict(self) -> dict[str, Any]:
        return {**asdict(self.code), "arguments": self.arguments, "warning": self.warning}


@dataclass(frozen=True)
class _Sample:
    text: str
    odds: float  # that the stance is the one asked for
    log_probability: float

    @property
    def merit(self) -> tuple[bool, float]:
        return self.odds >= CLEAR, min(self.odds, CERTAIN) + self.log_probability


class Arguer:
    def __init__(self, bundle: Bundle, *, with_aspects: bool = True) -> None:
        self._bundle, self._with_aspects = bundle, with_aspects
        self._settings = bundle.generation
        task = CausalLM(bundle.model, max_length=1)
        self._generator = Generator(task, self._settings.precision, banned="http")
        self._stance = StanceLabeller(bundle.stance)
        self._aspects = AspectFinder(bundle.aspects)

    @classmethod
    def load(cls, model: object, settings: Mapping[str, Any] | None = None) -> "Arguer":
        """From a run's folder. `settings` are the run's `generate.*` keys, without that prefix."""
        bundle = Bundle.load(str(model))
        return cls(replace(bundle, generation=override(bundle.generation, settings or {})))

    @cached_property
    def codes(self) -> list[Code]:
        """Those that the model was trained on."""
        return self._bundle.codes()

    def argue(self, codes: Sequence[Code | str]) -> list[Answer]:
        """An answer for each code. An unknown topic is an error; an unknown aspect, a warning."""
        asked = [self._resolve(Code.parse(c) if isinstance(c, str) else c) for c in codes]
        write = self._guided if self._settings.guided else self._unguided
        answers = write([code for code, _ in asked])
        return [
            replace(answer, warning=f"{unknown} {answer.warning}".strip())
            for answer, (_, unknown) in zip(answers, asked, strict=True)
        ]

    def counter(
        self, text: str, topic: str | None = None, stance: str | None = None
    ) -> list[Answer]:
        """Takes the other side on each aspect of `text`."""
        return self.argue(self.counter_codes(text, topic, stance))

    def counter_codes(self, text: str, topic: str | None, stance: str | None) -> list[Code]:
        if not words(text) or len(text) > MAX_COUNTER_CHARS:
            raise UserError(
                f"The text to counter needs words, in {MAX_COUNTER_CHARS:,} characters at most."
            )
        topic = self._known_topic(topic) if topic else self._topic_of(text)
        stance = stance or (PRO if self._stance.pro_odds([topic], [text])[0] > 0 else CON)
        if stance.upper() not in OPPOSITE:
            raise UserError(f"The stance is PRO or CON, not {stance!r}.")
        other = OPPOSITE[stance.upper()]
        sentences, lowered = list(split_sentences(text)), folded(text)
        spans = self._aspects.find([topic] * len(sentences), sentences)
        found = [s[a:b] for s, own in zip(sentences, spans, strict=True) for a, b in own]
        # Aspects that the model has codes for are the ones it answers best.
        trained = [c.aspect for c in self.codes if (c.topic, c.stance) == (topic, other)]
        known = [aspect for aspect in trained if Phrase(aspect).count(lowered)]
        names = {aspect_key(aspect): aspect_name(aspect) for aspect in [*found, *known]}
        has_code = set(map(aspect_key, known))
        keys = sorted(filter(None, names), key=lambda key: key not in has_code)
        if not keys:
            raise UserError(f"No aspect was found in {text[:80]!r}. Give a code in its place.")
        return [Code(topic, other, names[key]) for key in keys[: max(len(found), 1)]]

    @cached_property
    def _by_key(self) -> dict[Code, Code]:
        return {code_key(code): code for code in self.codes}

    @cached_property
    def _topics(self) -> list[str]:
        return sorted({code.topic for code in self.codes})

    @cached_property
    def _training_text(self) -> TrainingText:
        return self._bundle.training_text()

    def _known_topic(self, name: str) -> str:
        if (topic := topic_name(name)) not in self._topics:
            raise UserError(f"The model has not learnt {name!r}. {suggest(topic, self._topics)}")
        return topic

    def _topic_of(self, text: str) -> str:
        counts = {name: self._bundle.topic(name).mentions(text) for name in self._topics}
        most = max(counts.values())
        best = [name for name, count in counts.items() if count == most]
        if len(best) > 1:
            raise UserError(f"The text does not show its topic. Give --topic: {', '.join(best)}.")
        return best[0]

    def _resolve(self, code: Code) -> tuple[Code, str]:
        """The trained code that is meant, or else the code and a warning."""
        code = replace(code, topic=self._known_topic(code.topic))
        if not words(code.aspect):
            raise UserError(f"The aspect of {str(code)!r} has no word in it.")
        if known := self._by_key.get(code_key(code)):
            return known, ""

        def nearness(other: Code) -> tuple[float, bool]:
            ratio = difflib.SequenceMatcher(None, code.aspect, other.aspect).ratio()
            return ratio, other.stance == code.stance

        same_topic = (other for other in self.codes if other.topic == code.topic)
        nearest = ", ".join(f'"{c}"' for c in sorted(same_topic, key=nearness, reverse=True)[:3])
        return code, f'"{code}" was not trained. The nearest codes are {nearest}.'

    def _unguided(self, codes: list[Code]) -> list[Answer]:
        """The paper's decoding: one text for each code, split into sentences."""
        requests = [
            Request(prompt(code, self._with_aspects), self._settings.seed) for code in codes
        ]
        texts = [done.text for done in self._generator(requests, self._settings.unguided)]
        return [
            Answer(code, list(split_sentences(text))[: self._settings.count])
            for code, text in zip(codes, texts, strict=True)
        ]

    def _guided(self, codes: list[Code]) -> list[Answer]:
        settings = self._settings
        pools: dict[Code, dict[str, _Sample]] = {code: {} for code in codes}
        draws = settings.samples * settings.count
        for round_number in range(settings.rounds):
            passed = {c: sum(s.odds >= CLEAR for s in pool.values()) for c, pool in pools.items()}
            first = (settings.seed << 32) + round_number * draws
            wanted = [
                (c, first + n) for c in pools if passed[c] < settings.count for n in range(draws)
            ]
            requests = [Request(prompt(code), seed, code.aspect) for code, seed in wanted]
            completions = self._generator(requests, settings.sampling)
            usable = [
                (code, text, done.log_probability)
                for (code, _), done in zip(wanted, completions, strict=True)
                if (text := self._new_sentence(code, done))
            ]
            odds = self._stance.pro_odds([u[0].topic for u in usable], [u[1] for u in usable])
            for (code, text, fluency), pro in zip(usable, odds.tolist(), strict=True):
                sample = _Sample(text, pro if code.stance == PRO else -pro, fluency)
                pools[code].setdefault(sentence_key(text), sample)
        return [self._best(code, list(pools[code].values())) for code in codes]

    def _new_sentence(self, code: Code, completion: Completion) -> str | None:
        """The first sentence, if it is whole, has the aspect and is no copy."""
        text = next(split_sentences(completion.text), "")
        whole = is_finished(text) and len(words(text)) >= MIN_WORDS
        has_aspect = Phrase(code.aspect).count(folded(text))
        return text if whole and has_aspect and not self._training_text.holds(text) else None

    def _best(self, code: Code, samples: list[_Sample]) -> Answer:
        best = heapq.nlargest(self._settings.count, samples, key=lambda sample: sample.merit)
        warning = ""
        if len(best) < self._settings.count:
            warning = (
                f'Only {len(best)} of the samples for "{code}" were whole and new. Raise rounds=.'
            )
        elif any(sample.odds <= 0 for sample in best):
            warning = f'An argument for "{code}" may take the other side. Raise rounds=.'
        return Answer(code, [sample.text for sample in best], warning)
