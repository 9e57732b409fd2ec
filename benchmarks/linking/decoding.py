"""Confidence-order decoding beside the plain loop, which takes a whole pass for each mention.

    python benchmarks/linking/decoding.py RUN DOCUMENTS...

RUN is one of global-ed. Both sides get the same windows, candidates and vectors.
"""

import sys
import tempfile
import time
from dataclasses import replace

import torch

import lexmill
from lexmill.formats.mentions import read_documents
from lexmill.linking.candidates import with_candidates
from lexmill.recipes.global_ed.decoding import surest
from lexmill.recipes.global_ed.network import MASK, positions_of
from lexmill.runtime import reading, tables
from lexmill.runtime.steps import Plan

# A window for each mention takes the plain loop hours, so that row has the first mentions alone.
PER_MENTION = 40


@torch.inference_mode()
def plain(ranker, documents, described):
    """Each mention's entity, through the network's own `forward`, as in training."""
    network, order = ranker.network, ranker.decoding.order
    mask = network.entities(torch.tensor([MASK]), torch.from_numpy(described[""])[None])[0]
    found = [[None] * len(document["mentions"]) for document in documents]
    for one in ranker.windows(documents):
        window, count = one["window"], len(one["window"].members)
        problem, words = ranker.problem(window, one["mentions"], described), len(window.input_ids)
        inputs = {
            "input_ids": torch.tensor([window.input_ids]),
            "words": torch.tensor([words]),
            "lengths": torch.tensor([words + count]),
            "owners": torch.zeros(count, dtype=torch.long),
            "slots": torch.arange(words, words + count),
            "positions": positions_of(window.spans),
        }
        vectors, waiting = mask.repeat(count, 1), list(range(count))
        while waiting:
            scores = problem.scores(network, network(inputs, vectors)[waiting], waiting)
            row = surest(scores) if order == "confidence" else 0
            place, best = waiting.pop(row), int(scores[row].argmax())
            if order != "local":
                vectors[place] = problem.vectors[place, best]
            if place in problem.targets:
                mention = one["mentions"][window.members[place]]
                found[one["document"]][mention["number"]] = mention["candidates"][best]
    return found


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def main(run, *paths):
    linker = lexmill.load_linker(run)
    ranker = linker.ranker
    print("| Set | Words see entities | Split | Mentions | Plain, s | Ours, s | Ratio | Same |")
    print("| --- | --- | --- | --: | --: | --: | --: | --: |")
    for path in paths:
        with tempfile.TemporaryDirectory() as folder:
            plan = Plan(folder)
            table = plan.add("read", read_documents, reading.find_files([path]), True)
            plan.run()
            whole = with_candidates(linker.index, list(tables.read_rows(table)), ranker.lookup)
        described = ranker.described(whole)
        ranker.answers(whole[:1], described)
        for sees, split in ((False, "simple"), (True, "simple"), (True, "per_mention")):
            documents, left = whole if split == "simple" else [], PER_MENTION
            for document in whole if split != "simple" else ():
                documents += [document | {"mentions": document["mentions"][:left]}] * (left > 0)
                left -= len(document["mentions"])
            ranker.network.shape = replace(ranker.network.shape, words_see_entities=sees)
            ranker.decoding = replace(ranker.decoding, order="confidence", split=split)
            theirs, slow = timed(plain, ranker, documents, described)
            ours, fast = timed(ranker.answers, documents, described)
            same = [
                answer["id"] == id
                for answers, ids in zip(ours, theirs, strict=True)
                for answer, id in zip(answers, ids, strict=True)
            ]
            cells = [path.rpartition("/")[2].partition(".")[0], "yes" if sees else "no", split]
            cells += [len(same), f"{slow:.1f}", f"{fast:.2f}", f"{slow / fast:.1f}x", sum(same)]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
