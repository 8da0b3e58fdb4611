"""Where there is nothing to decode, nothing is decoded."""

import mne
import numpy as np
import pandas as pd
import pytest

import neurolit
from neurolit.evaluation.aggregation import group_retrieval
from neurolit.evaluation.metrics import chance_interval

RATE = 100
CAP = mne.channels.make_standard_montage("biosemi16").ch_names


def drifting(rng, *shape):
    walk = rng.normal(size=shape).cumsum(axis=0)
    return rng.normal(size=shape) + 5 * walk / walk.std(axis=0)


def noise_study(stimuli, seconds):
    """Speech and signals both drift, and every recording shares the amplifier's warm-up."""
    rng, length = np.random.default_rng(0), seconds * RATE
    speech = [drifting(rng, length, 3) for _ in range(stimuli)]
    warm_up = np.outer(np.linspace(0, 20, length + RATE) ** 0.5, rng.normal(size=len(CAP)))
    trials = []
    for subject in "ABC":
        for number, features in enumerate(speech):
            signal = drifting(rng, length + RATE, len(CAP)) + warm_up
            raw = mne.io.RawArray(signal.T, mne.create_info(CAP, RATE, "eeg"), verbose="ERROR")
            trials.append(
                neurolit.Trial(subject, raw, f"s{number}", features=features, features_rate=RATE)
            )
    return neurolit.Study.from_trials(trials, montage="biosemi16")


@pytest.mark.parametrize("recipe", ["default", "cca", "ridge"])
@pytest.mark.parametrize(("stimuli", "seconds"), [(1, 300), (4, 80)], ids=["one story", "four"])
def test_noise_with_drifts_is_at_chance_under_every_protocol(tmp_path, recipe, stimuli, seconds):
    study = noise_study(stimuli, seconds)
    keep_drifts = {"highpass": 0, "noise_draws": 1, "max_epochs": 8}
    for protocol in ("within", "pooled", "transfer"):
        results = neurolit.run(
            study, recipe, protocol, out=tmp_path, overrides=keep_drifts, reports=False
        )
    assert len(results.groups) == 4
    for name, outcomes in results.groups.items():
        scores = group_retrieval(outcomes)
        for metric in ("top10", "rank_accuracy"):
            low, high = chance_interval(scores["null"][metric])
            assert low <= scores["values"]["real"][metric] <= high, name


def test_the_test_speech_fits_nothing(small_study, tmp_path):
    """Swapping the test story's sound for another changes no weight of any model."""
    table = pd.read_csv(small_study.parent / "trials.csv", dtype=str).drop(columns="words")
    other = neurolit.simulate(tmp_path / "other", listeners=1, stories=1, minutes=0.6, seed=5)
    weights = []
    for name, sound in (
        ("own", "stimuli/story03.wav"),
        ("swapped", other.parent / "stimuli/story01.wav"),
    ):
        table.loc[table.stimulus == "story03", "audio"] = str(sound)
        table.to_csv(path := tmp_path / f"{name}.csv", index=False)
        options = {"root": small_study.parent, "overrides": {"max_epochs": 2}, "reports": False}
        folder = neurolit.run(path, subjects="01", out=tmp_path / name, **options).folder
        weights.append(
            [each.read_bytes() for each in sorted(folder.glob("models/*/*.safetensors"))]
        )
    assert len(weights[0]) == 2 and weights[0] == weights[1]
