"""Judge a recipe on training trials alone, with the listener and the speech both held out.

    python tests/cross_validate.py MANIFEST [RECIPE] [KEY=VALUE ...]

Each training story is cut in three. For each third and each listener who heard it, a model trains
on the other listeners and the other speech. It is scored zero-shot, and again after adapting to
the rest of that listener's data. Test rows are never opened.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from neurolit.core.device import choose_compute
from neurolit.core.progress import progress
from neurolit.core.recipes import load_recipe, parse_override
from neurolit.data.layout import Layout
from neurolit.data.manifest_files import read_manifest
from neurolit.data.splits import Part
from neurolit.data.study import Study
from neurolit.data.windows import cut_windows
from neurolit.features.targets import resolve_target, target_of
from neurolit.training.batches import Feed
from neurolit.training.fitting import train_model
from neurolit.training.scoring import score_blocks

OVERLAP = 0.9  # of the scored windows: many of them make the estimate steadier


def in_thirds(study, recipe):
    parts = [
        Part(name, stimulus.duration * third / 3, stimulus.duration * (third + 1) / 3, "train")
        for name, stimulus in study.stimuli.items()
        for third in range(3)
    ]
    windows = cut_windows(
        Layout(study, recipe, parts),
        target_of(recipe.target).compute(Layout(study, recipe, parts)).targets,
    )
    return windows, windows.segments.part.to_numpy()[windows.table.segment]


def rank_accuracy(model, windows, compute):
    """Rank each window against the segments that share at most half of it."""
    feed = Feed(windows, model.blueprint.listeners, compute.device)
    scores = torch.cat([block for _, block in score_blocks(model, feed, feed.segments, compute)])
    rivals = np.abs(feed.segments[:, None] - feed.segments) >= round(0.5 / (1 - OVERLAP))
    beaten = (scores < scores.diagonal()[:, None]).numpy() & rivals
    return (beaten.sum(axis=1) / rivals.sum(axis=1)).mean()


def folds(study, recipe):
    compute = choose_compute(recipe.training.precision)
    windows, parts = in_thirds(study, recipe)
    dense, dense_parts = in_thirds(study, load_recipe(recipe, {"overlap": OVERLAP}))
    for part in progress(np.unique(parts), "Holding out", "part"):
        rest = replace(windows, table=windows.table[parts != part])
        held_out = replace(dense, table=dense.table[dense_parts == part])
        for subject in held_out.listeners:
            others = tuple(each for each in rest.listeners if each != subject)
            source = train_model(rest, others, compute)[0]
            adapted = train_model(rest, (subject,), compute, source)[0]
            own = held_out.select(subjects=[subject])
            yield {
                "zero-shot": rank_accuracy(source.for_listener(subject), own, compute),
                "transfer": rank_accuracy(adapted, own, compute),
            }


def main(manifest, recipe, settings):
    listed = read_manifest(manifest)
    study = Study(replace(listed, trials=tuple(t for t in listed.trials if t.split == "train")))
    method = resolve_target(study, load_recipe(recipe, dict(map(parse_override, settings))))
    print(pd.DataFrame(folds(study, method)).agg(["mean", "sem", "count"]).round(4))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("recipe", nargs="?", default="default")
    parser.add_argument("settings", nargs="*")
    main(**vars(parser.parse_args()))
