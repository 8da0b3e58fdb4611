"""What release 0.2.0 wrote opens whole, and predicts the same. The listeners are simulated.

The inputs of the models are stored, so a change to preprocessing cannot hide a change to a model.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import neurolit
from neurolit.models.layers import Listeners
from neurolit.papers.reproduction import Reproduction

RELEASED = Path(__file__).parent / "released/0.2.0"
STUDY = RELEASED.parent / "0.1.0/study"
STORED = load_file(RELEASED / "scores.safetensors")
MODELS = ["default", "network", "cca", "cpsd", "words", "adapted"]


def assert_holds(new, path):
    """Later versions may add rows and columns."""
    old = pd.read_csv(path)
    assert (old.merge(new, how="left", indicator=True)._merge == "both").all(), path


@pytest.mark.parametrize("case", sorted({key.rpartition("/")[0] for key in STORED}))
def test_a_model_gives_the_same_scores(case):
    name, listener = case.split("/")
    own = {key.rpartition("/")[2]: value for key, value in STORED.items() if key.startswith(case)}
    model = neurolit.load_model(RELEASED / "models" / name).for_listener(listener)
    listeners = Listeners(own["setup"], own["owner"], own["positions"], own["present"])
    with torch.no_grad():
        scores = model.score(model(own["brain"], listeners), model.target(own["speech"]))
    torch.testing.assert_close(scores, own["scores"], rtol=0, atol=1e-3 * own["scores"].std())


@pytest.mark.parametrize("name", MODELS)
def test_a_model_opens_whole_and_is_saved_again(name, tmp_path):
    config = json.loads((RELEASED / "models" / name / "config.json").read_bytes())
    neurolit.load_decoder(RELEASED / "models" / name).save(tmp_path)
    decoder = neurolit.load_decoder(tmp_path)
    assert "released (simulated)" in repr(decoder)
    assert list(decoder.origin.people) == list(config["origin"]["people"])
    assert len(decoder.history) == len(config["history"]) > 0
    assert (decoder.gain is not None) == (name == "adapted")
    if name == "words":
        vectors = pd.read_csv(STUDY / "vectors.txt", sep=" ", header=None, index_col=0)
        assert decoder.words.vectors.lookup(list(vectors.index)) == pytest.approx(vectors.values)
        assert list(decoder.words.timers) == ["", "01", "02"] and len(decoder.words.vocabulary)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_decodes_and_adapts(name):
    study = neurolit.open_study(STUDY)
    rows = [each.trial for each in study.presentations if each.trial.split == "test"]
    matches = neurolit.decode(RELEASED / "models" / name, rows, candidates=rows, top=2).table
    old = pd.read_csv(RELEASED / "decoding/matches.csv")
    assert set(old.columns) <= set(matches.columns) and len(matches) == len(old)
    if name == "default":
        assert matches.score.corr(old.score) > 0.9
    adapted = neurolit.adapt(RELEASED / "models" / name, study, subject="02", identity="new")
    assert list(adapted.origin.people) == ["02"]


def test_results_give_the_same_tables(tmp_path):
    results = neurolit.Results(shutil.copytree(RELEASED / "results", tmp_path / "results"))
    results.write_tables()
    for name in ("results.csv", "group.csv", "ranks.csv", "calibration.csv"):
        assert_holds(pd.read_csv(results.folder / name), RELEASED / "results" / name)
    assert "released (simulated)" in repr(results)
    assert neurolit.load_recipe(results.folder / "recipe.toml").encoder.name == "hybrid"


def test_a_reproduction_gives_the_same_table(tmp_path):
    reproduction = Reproduction(RELEASED / "reproduction")
    assert list(reproduction.outcomes) == ["CPSD", "Zero-shot", "Brainmagic"]
    reproduction.table.to_csv(tmp_path / "new.csv", index=False, float_format="%.6g")
    assert_holds(pd.read_csv(tmp_path / "new.csv"), RELEASED / "reproduction/results.csv")
    assert {"isc_latent", "isc_final"} <= set(reproduction.scores.metric)
