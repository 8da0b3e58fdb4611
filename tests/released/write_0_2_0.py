"""How the files in `0.2.0/` were written. It needs neurolit 0.2.0, and is never run again.

Run it in a folder that holds only `study`, a copy of `0.1.0/study`, so that the files hold no path
of the machine.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np
import torch
from safetensors.torch import save_file

import neurolit
from neurolit.core.device import choose_compute
from neurolit.training.batches import Feed
from neurolit.training.preparation import plan, prepare
from neurolit.training.scoring import score_blocks
from neurolit.workflow import arms

COMMON = {"window": 1, "overlap": 0.0, "rate": 32, "max_epochs": 6, "precision": "float32"}
COMMON |= {"noise_draws": 1, "batch_size": 16}
NETWORK = {"width": 4, "depth": 1, "spatial_width": 4, "pesa_blocks": 1, "ica": False}
WORDS = {"target": "w2v", "word_vectors": "study/vectors.txt", "beam_width": 0, "tsss": False}
RECIPES = {
    "default": ("default", {}),
    "network": ("default", NETWORK),
    "cca": ("cca", {}),
    "cpsd": ("cpsd", NETWORK | {"target": "features"}),
    "words": ("fusion", NETWORK | WORDS | {"encoder": "brainmagic"}),
}


def evidence_of(model, name: str, people: dict[str, str]) -> dict[str, torch.Tensor]:
    """Return each listener's test windows, the test speech, and the scores that the model gives."""
    compute, stored = choose_compute("float32"), {}
    recipe = model.blueprint.recipe
    if recipe.target.word_vectors:
        recipe = neurolit.load_recipe(recipe, {"word_vectors": WORDS["word_vectors"]})
    windows = prepare(plan(neurolit.open_study("study"), recipe)).windows
    pool = np.flatnonzero(windows.segments.split == "test")
    for who, subject in people.items():
        known = [subject] if who == "new" else model.blueprint.listeners
        feed = Feed(windows.select("test", [subject]), known, compute.device)
        brain, listeners = feed.brain(np.arange(4))
        ((_, scores),) = score_blocks(model.for_listener(who), feed, pool, compute)
        own = {"brain": brain, "speech": feed.speech.take(pool[:6]), "scores": scores[:4, :6]}
        stored |= {f"{name}/{who}/{key}": v for key, v in (own | listeners._asdict()).items()}
    return {key: value.contiguous().clone() for key, value in stored.items()}


if __name__ == "__main__":
    mne.set_log_level("ERROR")
    expected = {}
    for name, (recipe, settings) in RECIPES.items():
        options = {"overrides": COMMON | settings, "reports": False}
        with TemporaryDirectory() as scratch:
            neurolit.run("study", recipe, "pooled", out=scratch, **options)
            shutil.copytree(Path(scratch, "models/pooled"), Path("models", name))
        model = neurolit.load_model(f"models/{name}")
        expected |= evidence_of(model, name, {"02": "02", "new": "01"})

    neurolit.run("study", subjects="01", out="results", overrides=COMMON, reports=False)
    adapted = neurolit.adapt("results/models/without-01", "study", "models/adapted", subject="01")
    expected |= evidence_of(adapted.model, "adapted", {"01": "01"})
    save_file(expected, "scores.safetensors")

    trials = [each.trial for each in neurolit.open_study("study").hearings]
    rows = [each for each in trials if each.split == "test"]
    neurolit.decode("models/default", rows, "decoding", candidates=rows, top=2)

    some = [arm for arm in arms.cpsd_arms() if arm.name in ("CPSD", "Zero-shot", "Brainmagic")]
    arms.PAPERS["cpsd"] = lambda: some  # a few of the paper's arms keep the folder small
    settings = COMMON | RECIPES["cpsd"][1]
    neurolit.reproduce(
        "cpsd", "study", "reproduction", overrides=settings, subjects="01", report=False
    )
    for locks in [*Path().rglob(".locks"), *Path().rglob(".checkpoints")]:
        shutil.rmtree(locks)
    shutil.rmtree("study")
