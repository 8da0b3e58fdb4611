"""What a release wrote opens whole, and predicts the same. The listeners are simulated."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import neurolit
from neurolit.core.device import choose_compute
from neurolit.training.batches import Feed
from neurolit.training.preparation import plan, prepare
from neurolit.training.scoring import score_blocks

RELEASED = Path(__file__).parent / "released/0.1.0"
SCORES = load_file(RELEASED / "scores.safetensors")


@pytest.fixture(autouse=True)
def where_they_were_written(monkeypatch):
    monkeypatch.chdir(RELEASED)  # one recipe names its word vectors from here


def test_a_manifest_opens():
    study = neurolit.open_study("study/manifest.toml")
    assert (study.name, study.listeners, len(study.presentations)) == ("released", ["01", "02"], 6)
    assert study.facts.simulated and all(each.words for each in study.stimuli.values())


@pytest.mark.parametrize("name", ["compact", "ridge", "brainmagic", "words"])
def test_a_model_gives_the_same_scores(name):
    model, compute = neurolit.load_model(f"models/{name}"), choose_compute("float32")
    windows = prepare(plan(neurolit.open_study("study"), model.blueprint.recipe)).windows
    pool = np.flatnonzero(windows.segments.split == "test")
    for listener, subject in {"01": "01", "02": "02", "new": "01"}.items():
        known = [subject] if listener == "new" else model.blueprint.listeners
        feed = Feed(windows.select("test", [subject]), known, compute.device)
        own = model.for_listener(listener).to(compute.device)
        ((_, scores),) = score_blocks(own, feed, pool, compute)
        expected = SCORES[f"{name}/{listener}"]
        np.testing.assert_allclose(scores, expected, atol=0.01 * expected.std())


def test_results_give_the_same_tables(tmp_path):
    results = neurolit.Results(shutil.copytree("results", tmp_path / "results"))
    results.write_tables()
    for name in ("results.csv", "group.csv", "ranks.csv"):
        old, new = (pd.read_csv(folder / name) for folder in (Path("results"), results.folder))
        found = old.merge(new, how="left", indicator=True)._merge  # later versions may add more
        assert (found == "both").all(), name
    assert "released (simulated)" in repr(results)
    assert neurolit.load_recipe("results/recipe.toml").encoder.name == "compact"


@pytest.mark.parametrize("name", ["compact", "ridge", "brainmagic", "words"])
def test_a_model_decodes_the_same_and_adapts(name, tmp_path):
    study = neurolit.open_study("study")
    rows = [each.trial for each in study.presentations if each.trial.split == "test"]
    matches = neurolit.decode(f"models/{name}", rows, candidates=rows, top=0).table
    for subject, own in matches.groupby("subject"):
        expected = SCORES[f"{name}/{subject}"]
        scores = own.pivot(index="onset", columns="stimulus_onset", values="score")
        np.testing.assert_allclose(scores[: len(expected)], expected, atol=0.01 * expected.std())
    neurolit.adapt(f"models/{name}", study, tmp_path, subject="01", identity="new")
    assert list(neurolit.load_decoder(tmp_path).origin.people) == ["01"]


def test_a_word_model_says_why_it_decodes_no_text():
    with pytest.raises(neurolit.InputError, match=r"format 1.*cannot decode text"):
        neurolit.decode("models/words", "study")
    assert "released (simulated)" in repr(neurolit.load_decoder("results/models/transfer-01"))
