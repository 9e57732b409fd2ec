"""Scores Arg-CTRL's labellers on public data that they were not tuned on.

    python benchmarks/argctrl_labellers.py DATA

docs/benchmarks.md says where the files under DATA come from.
"""

import sys
from pathlib import Path

import transformers

from lexmill.formats.argctrl_files import read_codes
from lexmill.formats.arguments import CON, PRO, read_stances
from lexmill.metrics.labels import macro_f1
from lexmill.recipes.argctrl import aspects, supervised
from lexmill.recipes.argctrl.settings import SMALL
from lexmill.recipes.argctrl.stance import StanceLabeller, StanceModels
from lexmill.runtime import progress, tables
from lexmill.runtime.models import find_model
from lexmill.runtime.reading import find_files
from lexmill.runtime.settings import override
from lexmill.runtime.steps import Plan

# Each motion's subject, as a user would name the topic, and whether the motion is for it.
SUBJECTS = {
    "We should abandon the use of school uniform": ("school uniforms", False),
    "We should adopt an austerity regime": ("austerity", True),
    "We should abolish the right to keep and bear arms": ("the right to bear arms", False),
    "We should end affirmative action": ("affirmative action", False),
}
LEFT_OUT = "minimum wage"


def stance(data):
    rows = list(read_stances(find_files([f"{data}/argkp/arguments_dev.csv.gz"])))
    labeller = StanceLabeller(StanceModels(find_model(SMALL.label.nli)))
    forms = {"motions": {motion: (motion, True) for motion in SUBJECTS}, "subjects": SUBJECTS}
    for name, form in forms.items():
        topics, same_side = zip(*(form[row["topic"]] for row in rows), strict=True)
        odds = labeller.pro_odds(topics, [row["text"] for row in rows])
        found = [PRO if (o > 0) == same else CON for o, same in zip(odds, same_side, strict=True)]
        score = macro_f1([row["label"] for row in rows], found, (PRO, CON))
        print(f"Stance on ArgKP dev, {len(rows)} arguments, topics as {name}: {score:.3f}")


def longest_matches(text, lexicon):
    spans = aspects.tokens(text)
    runs = [(a[0], b[1]) for n, a in enumerate(spans) for b in spans[n : n + 4]]
    found = [(start, end) for start, end in runs if text[start:end].lower() in lexicon]
    return aspects.best_apart(sorted(found, key=lambda run: (run[0], -run[1])), len(found))


def tagger(data):
    changes = {"data": f"{data}/aac", "test_topics": LEFT_OUT}
    settings, plan = override(SMALL.tagger, changes), Plan("runs/labellers")
    labelled = supervised.plan_reading(plan, "tagger", settings, seed=0, theses={})
    trained = supervised.plan_labeller(plan, "tagger", settings, 0, labelled, top=2)
    plan.run()
    print(f"Tagger on {LEFT_OUT}: {trained.scores.facts()['metrics']['tagger_macro_f1']:.3f}")

    codes = read_codes(find_files([f"{data}/training_data/*/*/generation_data"]))
    lexicon = {code.aspect for code in codes if code.topic == LEFT_OUT}
    gold, found = [], []
    for row in tables.read_rows(labelled, where=("split", "test")):
        spans = aspects.tokens(row["text"])
        gold += aspects.bio_tags(spans, row["spans"])
        found += aspects.bio_tags(spans, longest_matches(row["text"], lexicon))
    print(f"Longest match of the paper's aspects: {macro_f1(gold, found, 'OBI'):.3f}")


if __name__ == "__main__":
    progress.show_progress()
    transformers.logging.set_verbosity_error()
    print("Macro F1")
    stance(Path(sys.argv[1]) / "argctrl")
    tagger(Path(sys.argv[1]) / "argctrl")
