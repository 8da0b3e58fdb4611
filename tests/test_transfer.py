"""Simulated listeners of real speech, with wav2vec2 targets."""

import pandas as pd
import pytest

import neurolit

pytestmark = pytest.mark.slow

NEWCOMERS = ["05", "06"]
SPEECH_MODEL = {"target": "wav2vec2", "wav2vec2_model": "facebook/wav2vec2-base-960h"}
SPEECH_MODEL |= {"rate": 50}  # at one rate, both recipes share the cached targets
NARROW = {"width": 32, "depth": 1, "batch_size": 32, "learning_rate": 0.001, "max_epochs": 20}


@pytest.fixture(scope="module")
def manifest(real_data, tmp_path_factory):
    """Six listeners hear 32 sentences. Of the 22 that train, the newcomers heard only three."""
    folder = tmp_path_factory.mktemp("speech") / "study"
    manifest = neurolit.simulate(folder, listeners=6, snr=0.2, speech=real_data / "speech/en")
    trials = pd.read_csv(folder / "trials.csv", dtype=str)
    unheard = trials.subject.isin(NEWCOMERS) & trials.stimulus.between("LJ001-0005", "LJ001-0023")
    trials[~unheard].to_csv(folder / "trials.csv", index=False)
    return manifest


@pytest.mark.parametrize(
    ("recipe", "settings"), [("default", {}), ("cpsd", NARROW)], ids=["default", "cpsd"]
)
def test_transfer_beats_within_on_little_data(manifest, tmp_path, recipe, settings):
    for protocol in ("within", "transfer"):
        options = {"overrides": SPEECH_MODEL | settings, "reports": False}
        results = neurolit.run(manifest, recipe, protocol, NEWCOMERS, tmp_path, **options)
    print(results)
    accuracy = (
        results.group.query("metric == 'rank_accuracy'").set_index(["condition", "protocol"]).value
    )
    assert accuracy["real", "transfer"] > max(0.75, accuracy["real", "within"])
    assert abs(accuracy["noise", "transfer"] - 0.5) < 0.1
