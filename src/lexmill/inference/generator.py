"""Text generation with a causal model.

Each request has its own random numbers, so its text does not depend on the others in its batch.
Finished rows leave the batch at once.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch

from lexmill.inference.decoding import Decoding
from lexmill.inference.predictor import Loaded
from lexmill.runtime.errors import UserError
from lexmill.runtime.settings import Precision
from lexmill.runtime.shards import stable_hash
from lexmill.tasks.base import pad
from lexmill.tasks.causal import CausalLM

BATCH_ROWS = 128
# A required phrase is left to the model for some tokens; then its logit grows with each one.
PATIENCE, PULL = 6, 0.5
_NEVER = float("-inf")


@dataclass(frozen=True)
class Request:
    prompt: str
    seed: int = 0
    must_say: str = ""
    """A phrase that the first sentence cannot end without."""


@dataclass(frozen=True)
class Completion:
    text: str
    log_probability: float
    """The mean over its tokens, under the unsteered model."""
    ended: bool
    """Whether the model ended it, and not the limit on tokens."""


@dataclass
class _Row:
    prompt: list[int]
    random: np.random.Generator
    spellings: list[list[int]]  # of the phrase still owed: inside a sentence, and opening one
    tokens: list[int] = field(default_factory=list)
    log_probability: float = 0.0
    ended: bool = False
    just_said: bool = False

    def take(self, token: int) -> None:
        self.tokens.append(token)
        self.just_said = any(self.tokens[-len(ids) :] == ids for ids in self.spellings)
        if self.just_said:
            self.spellings = []


class Generator(Loaded):
    def __init__(self, task: CausalLM, precision: Precision = "fp32") -> None:
        super().__init__(task, precision)
        self.task = task

    def __call__(self, requests: Sequence[Request], decoding: Decoding) -> list[Completion]:
        if not requests:
            return []
        prompts = self.task.encode_prompts([request.prompt for request in requests])
        rows = [self._row(*pair) for pair in zip(requests, prompts, strict=True)]
        by_length = sorted(rows, key=lambda row: len(row.prompt))
        for start in range(0, len(rows), BATCH_ROWS):
            self._decode(by_length[start : start + BATCH_ROWS], decoding)
        return [
            Completion(
                self.task.tokenizer.decode(row.tokens, skip_special_tokens=True).strip(),
                row.log_probability / max(len(row.tokens) + row.ended, 1),
                row.ended,
            )
            for row in rows
        ]

    def _row(self, request: Request, prompt: list[int]) -> _Row:
        phrase = request.must_say
        forms = [phrase, phrase[0].upper() + phrase[1:]] if phrase else []
        spellings = [self.task.tokenizer.encode(f" {f}", add_special_tokens=False) for f in forms]
        random = np.random.default_rng([request.seed, stable_hash(request.prompt)])
        return _Row(prompt, random, spellings)

    @cached_property
    def _kinds(self) -> dict[str, torch.Tensor]:
        """Masks over the vocabulary."""
        tokenizer = self.task.tokenizer
        size = self.network.get_output_embeddings().weight.shape[0]
        known = min(size, len(tokenizer))
        # After a word, so that a token's leading space, or the lack of one, shows.
        word = tokenizer.encode("a", add_special_tokens=False)[-1]
        texts = tokenizer.batch_decode([[word, token] for token in range(known)])
        pieces = [text.strip(" ")[1:] for text in texts] + ["http"] * (size - known)

        def matching(pattern: str) -> torch.Tensor:
            found = [bool(re.search(pattern, piece)) for piece in pieces]
            return torch.tensor(found, device=self.network.device)

        kinds = {
            "banned": matching("http"),
            "ending": matching(r"[.!?\n]"),
            "joining": matching(r"^\w"),
        }
        kinds["banned"][tokenizer.all_special_ids] = True
        if (end := tokenizer.eos_token_id) is not None:
            kinds["banned"][end], kinds["ending"][end] = False, True
        return kinds

    @torch.inference_mode()
    def _decode(self, rows: list[_Row], decoding: Decoding) -> None:
        network = self.network
        ids = pad([row.prompt[::-1] for row in rows], 0).flip(1).to(network.device)
        mask = pad([[1] * len(row.prompt) for row in rows], 0).flip(1).to(network.device)
        limit = getattr(network.config, "max_position_embeddings", 1 << 30)
        if ids.shape[1] >= limit:
            raise UserError(f"A prompt has {ids.shape[1]} tokens, and the model takes {limit}.")
        cache = None
        while rows:
            positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
            output = network(
                input_ids=ids,
                attention_mask=mask,
                position_ids=positions,
                cache=cache,
                use_cache=True,
                logits_to_keep=1,
            )
            logits, cache = output.logits[:, -1].float(), output.cache
            rooms = [min(decoding.max_tokens, limit - len(r.prompt)) - len(r.tokens) for r in rows]
            chosen = _choose(self._steer(logits.clone(), rows, rooms, decoding), rows, decoding)
            scores = logits.gather(1, chosen[:, None])[:, 0] - logits.logsumexp(1)
            for row, token, score in zip(rows, chosen.tolist(), scores.tolist(), strict=True):
                row.log_probability += score
                row.ended = token == self.task.tokenizer.eos_token_id
                if not row.ended:
                    row.take(token)
            live = [index for index, row in enumerate(rows) if not row.ended and rooms[index] > 1]
            if 0 < len(live) < len(rows):
                cache.reorder_cache(torch.tensor(live, device=network.device))
            rows, ids = [rows[index] for index in live], chosen[live, None]
            mask = torch.nn.functional.pad(mask[live], (0, 1), value=1)

    def _steer(
        self, logits: torch.Tensor, rows: list[_Row], rooms: list[int], decoding: Decoding
    ) -> torch.Tensor:
        if rows[0].tokens:
            written = torch.tensor([row.tokens for row in rows], device=logits.device)
            seen, penalty = logits.gather(1, written), decoding.repetition_penalty
            # Dividing a negative logit, as CTRL does, would make the token likelier.
            logits.scatter_(1, written, torch.where(seen > 0, seen / penalty, seen * penalty))
        logits.masked_fill_(self._kinds["banned"], _NEVER)
        for own, row, room in zip(logits, rows, rooms, strict=True):
            if row.just_said:
                own.masked_fill_(self._kinds["joining"], _NEVER)
            elif row.spellings:
                own.masked_fill_(self._kinds["ending"], _NEVER)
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
