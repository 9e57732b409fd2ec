"""The planner's arithmetic for the two largest trainings, on the GPUs of `cluster/aws.yaml`.

    python benchmarks/paper_size.py

Each is planned on its bundled sample, with the paper's model, and then given the paper's number of
tokens. Nothing here is measured on a GPU.
"""

import math
import tempfile
from dataclasses import replace
from pathlib import Path

from full_size import CTRL, ROOT, save_ctrl, save_titles

import lexmill
from lexmill.deploy import layouts

# Arg-CTRL: 8 topics and 2 stances, with 100,000 arguments for each, taken to have 30 tokens.
# Global ED: 3.5 billion words, taken to have 1.3 tokens, for the 6 epochs with all weights.
TOKENS = {"argctrl": 8 * 2 * 100_000 * 30, "global-ed": 6 * 3.5e9 * 1.3}
WINDOWS = {"argctrl": 256, "global-ed": 512}


def rows(recipe, step, keys, workers):
    keys |= {"preset": "paper", "cluster.profile": ROOT / "cluster/aws.yaml"}
    with tempfile.TemporaryDirectory() as out:
        found = lexmill.plan(recipe, keys, out=out)
    (trained,) = (own.trained for own in found.trainings if own.name == step)
    batch = trained.settings.batch_size * WINDOWS[recipe]
    footprint = replace(trained.footprint, batch_tokens=batch, least_tokens=WINDOWS[recipe])
    sizes = {"tokens": TOKENS[recipe], "steps": math.ceil(TOKENS[recipe] / batch)}
    trained = replace(trained, footprint=footprint, dev_tokens=0, **sizes)
    for count in workers:
        layout = layouts.smallest(
            footprint, replace(trained.settings, workers=count), found.machines
        )
        shown = " ".join(f"{key[1:]}={own}" for key, own in layouts.changes(layout, "").items())
        gib = layouts.gib(footprint, layout, found.machines)
        hours = layouts.seconds(trained, layout, found.machines) / 3600
        yield f"| {recipe} | {trained.steps:,} | `{shown}` | {gib:.1f} | {hours:,.1f} |"


def main():
    print("| Recipe | Steps | Layout | GiB a GPU | Hours |\n| --- | --: | --- | --: | --: |")
    with tempfile.TemporaryDirectory() as folder:
        save_ctrl(ctrl := Path(folder, "ctrl"))
        keys = dict(word.split("=") for word in CTRL[1:-1]) | {"model": ctrl}
        print(*rows("argctrl", "train", keys, (1, 4)), sep="\n", flush=True)
        keys = {"data.vocabulary": save_titles(Path(folder, "titles.txt"))}
        print(*rows("global-ed", "pretrain", keys, (1, 8, 16)), sep="\n")


if __name__ == "__main__":
    main()
