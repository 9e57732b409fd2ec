"""Text generation with a causal model or an encoder-decoder.

Each request has its own random numbers, so its text does not depend on the others in its batch.
Finished rows leave the batch at once.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch

from lexmill.inference.beams import beam_search
from lexmill.inference.contexts import CausalContext, Context, EncodedContext
from lexmill.inference.decoding import Decoding
from lexmill.inference.predictor import Loaded
from lexmill.runtime.errors import UserError
from lexmill.runtime.settings import Precision
from lexmill.runtime.shards import stable_hash
from lexmill.runtime.tables import Row
from lexmill.tasks.causal import CausalLM
from lexmill.tasks.seq2seq import Seq2Seq

BATCH_ROWS, BATCH_TOKENS = 128, 16384
# A required phrase is left to the model for some tokens; then its logit grows with each one.
PATIENCE, PULL = 6, 0.5
_NEVER = float("-inf")


@dataclass(frozen=True)
class Request:
    prompt: str
    seed: int = 0
    must_say: str = ""
    """A phrase that the first sentence cannot end without."""
    language: str | None = None
    """For an encoder-decoder with language ids."""
    example: Row | None = None
    """The prompt as the task has encoded it, perhaps with the decoder's `opening`."""


@dataclass(frozen=True)
class Completion:
    text: str
    log_probability: float
    """The mean over its tokens, under the unsteered model."""
    ended: bool
    """Whether the model ended it, and not the limit on tokens."""
    tokens: Sequence[int] = ()


@dataclass
class _Row:
    example: Row
    opening: list[int]
    random: np.random.Generator
    spellings: list[list[int]]  # of the phrase still owed: inside a sentence, and opening one
    tokens: list[int] = field(default_factory=list)
    log_probability: float = 0.0
    ended: bool = False
    just_said: bool = False

    @property
    def prompt(self) -> list[int]:
        ids: list[int] = self.example["input_ids"]
        return ids

    def take(self, token: int) -> None:
        self.tokens.append(token)
        self.just_said = any(self.tokens[-len(ids) :] == ids for ids in self.spellings)
        if self.just_said:
            self.spellings = []


class Generator(Loaded):
    def __init__(
        self, task: CausalLM | Seq2Seq, precision: Precision = "fp32", banned: str = ""
    ) -> None:
        """No token that the pattern `banned` is found in gets written."""
        super().__init__(task, precision)
        self.task, self._banned = task, banned
        self._masks: dict[str, torch.Tensor] = {}

    def __call__(self, requests: Sequence[Request], decoding: Decoding) -> list[Completion]:
        if not requests:
            return []
        if decoding.beams > 1 and (decoding.temperature or any(own.must_say for own in requests)):
            raise UserError("A beam search neither samples nor steers. Set beams=1.")
        runs = itertools.groupby(requests, lambda request: request.language)
        rows = [row for language, run in runs for row in self._rows(list(run), language)]
        batch: list[_Row] = []
        beams = max(decoding.beams, 1)
        for row in sorted(rows, key=lambda row: -len(row.prompt)):
            tokens = len(batch) * beams * len(batch[0].prompt) if batch else 0
            if len(batch) == BATCH_ROWS or tokens > BATCH_TOKENS:
                self._decode(batch, decoding)
                batch = []
            batch.append(row)
        self._decode(batch, decoding)
        return [
            Completion(
                self.task.tokenizer.decode(row.tokens, skip_special_tokens=True).strip(),
                row.log_probability / max(len(row.tokens) + row.ended, 1),
                row.ended,
                row.tokens,
            )
            for row in rows
        ]

    def _rows(self, requests: list[Request], language: str | None) -> list[_Row]:
        task, opening = self.task, list[int]()
        if isinstance(task, Seq2Seq):
            task = task.speaking(language)
            opening = task.opening(self.network)
        texts = [{"text": request.prompt} for request in requests if not request.example]
        encoded = iter(task.sources(texts) if texts else ())
        return [self._row(own, own.example or next(encoded), opening) for own in requests]

    def _row(self, request: Request, example: Row, opening: list[int]) -> _Row:
        phrase = request.must_say
        forms = [phrase, phrase[0].upper() + phrase[1:]] if phrase else []
        spellings = [self.task.tokenizer.encode(f" {f}", add_special_tokens=False) for f in forms]
        random = np.random.default_rng([request.seed, stable_hash(request.prompt)])
        return _Row(example, example.get("opening", opening), random, spellings)

    @cached_property
    def _pieces(self) -> list[str]:
        """Each token's text after a word, so that its leading space, or the lack of one, shows."""
        tokenizer = self.task.tokenizer
        word = tokenizer.encode("a", add_special_tokens=False)[-1]
        texts = tokenizer.batch_decode([[word, token] for token in range(len(tokenizer))])
        return [text.strip(" ")[1:] for text in texts]

    def _matching(self, pattern: str) -> torch.Tensor:
        """The tokens that a pattern is found in. An end token counts as a line end."""
        if pattern not in self._masks:
            known = enumerate(self._pieces[: self._size])
            pieces = ("\n" if n in self._ends else piece for n, piece in known)
            found = [n for n, piece in enumerate(pieces) if re.search(pattern, piece)]
            self._masks[pattern] = torch.tensor(found, dtype=torch.long, device=self.network.device)
        return self._masks[pattern]

    @cached_property
    def _ends(self) -> set[int]:
        """None for CTRL, and several for some chat models."""
        named = [self.task.tokenizer.eos_token_id, self.network.generation_config.eos_token_id]
        return {int(end) for ends in named if ends is not None for end in np.ravel(ends)}

    @property
    def _size(self) -> int:
        return len(self.network.get_output_embeddings().weight)

    @cached_property
    def _never(self) -> torch.Tensor:
        """An encoder-decoder may open with a special token. A causal model needs only the end."""
        tokenizer = self.task.tokenizer
        never = {*range(len(tokenizer), self._size)}
        if isinstance(self.task, CausalLM):
            never |= set(tokenizer.all_special_ids) - self._ends
        never.update(self._matching(self._banned).tolist() if self._banned else ())
        return torch.tensor(sorted(never), dtype=torch.long, device=self.network.device)

    @torch.inference_mode()
    def _decode(self, rows: list[_Row], decoding: Decoding) -> None:
        prompts, limit = [row.prompt for row in rows], self.task.model.positions() or 1 << 30
        context: Context
        if isinstance(self.task, CausalLM):
            if (longest := max(map(len, prompts))) >= limit:
                raise UserError(f"A prompt has {longest} tokens, and the model takes {limit}.")
            context = CausalContext(self.network, prompts)
            rooms = [min(decoding.max_tokens, limit - len(prompt)) for prompt in prompts]
        else:
            inputs = self.task.inputs(self.network, [row.example for row in rows])
            context = EncodedContext(self.network, inputs, [row.opening for row in rows])
            rooms = [min(decoding.max_tokens, limit - 2)] * len(rows)
        rooms = [
            min(room, row.example.get("room", room)) for room, row in zip(rooms, rows, strict=True)
        ]
        (self._search if decoding.beams > 1 else self._sample)(context, rows, rooms, decoding)

    def _search(
        self, context: Context, rows: list[_Row], rooms: list[int], decoding: Decoding
    ) -> None:
        found = beam_search(context, rooms, decoding.beams, self._ends, self._never)
        for row, best in zip(rows, found, strict=True):
            row.tokens, row.log_probability, row.ended = best

    def _sample(
        self, context: Context, rows: list[_Row], rooms: list[int], decoding: Decoding
    ) -> None:
        while True:
            logits = context.logits.float()
            chosen = _choose(self._steer(logits.clone(), rows, rooms, decoding), rows, decoding)
            scores = logits.log_softmax(1).gather(1, chosen[:, None])[:, 0]
            for row, token, score in zip(rows, chosen.tolist(), scores.tolist(), strict=True):
                row.log_probability += score
                row.ended = token in self._ends
                if not row.ended:
                    row.take(token)
            live = [index for index, row in enumerate(rows) if not row.ended and rooms[index] > 1]
            if not live:
                return
            rows, rooms = [rows[index] for index in live], [rooms[index] - 1 for index in live]
            context.advance(live, chosen[live])

    def _steer(
        self, logits: torch.Tensor, rows: list[_Row], rooms: list[int], decoding: Decoding
    ) -> torch.Tensor:
        if rows[0].tokens and decoding.repetition_penalty > 1:
            written = torch.tensor([row.tokens for row in rows], device=logits.device)
            seen, penalty = logits.gather(1, written), decoding.repetition_penalty
            # Dividing a negative logit, as CTRL does, would make the token likelier.
            logits.scatter_(1, written, torch.where(seen > 0, seen / penalty, seen * penalty))
        logits.index_fill_(1, self._never, _NEVER)
        for own, row, room in zip(logits, rows, rooms, strict=True):
            if row.just_said:
                own.index_fill_(0, self._matching(r"^\w"), _NEVER)
            elif row.spellings:
                own.index_fill_(0, self._matching(r"[.!?\n]"), _NEVER)
                _pull_towards_phrase(own, row, room)
        return logits


def _pull_towards_phrase(logits: torch.Tensor, row: _Row, room: int) -> None:
    phrase = row.spellings[0]
    begun = (n for n in range(len(phrase) - 1, 0, -1) if row.tokens[-n:] == phrase[:n])
    said = next(begun, 0)
    waited = len(row.tokens) - PATIENCE
    if (said and waited > 0) or room <= len(phrase) - said:
        logits.fill_(_NEVER)
        logits[phrase[said]] = 0
    else:
        logits[phrase[said]] += PULL * max(waited, 0)


def _choose(logits: torch.Tensor, rows: list[_Row], decoding: Decoding) -> torch.Tensor:
    if not decoding.temperature:
        return logits.argmax(1)
    best, tokens = logits.topk(min(decoding.top_k or logits.shape[1], logits.shape[1]))
    shares = (best / decoding.temperature).softmax(1)
    outside_nucleus = shares.cumsum(1) - shares > decoding.top_p
    reach = shares.masked_fill(outside_nucleus, 0).cumsum(1)
    draws = torch.tensor([[row.random.random()] for row in rows], device=logits.device)
    return tokens.gather(1, (reach < draws * reach[:, -1:]).sum(1, keepdim=True))[:, 0]
