"""The sound leaking into a sensor is refused with its cause, and a brain never is."""

from dataclasses import replace

import mne
import numpy as np
import pytest
from example_data import planted_study

import neurolit
from neurolit.core.recipes import Recipe
from neurolit.datasets.opening import open_study
from neurolit.features.crosstalk import find_crosstalk
from neurolit.readers.ready_features import read_features


def altered(study, change, subjects):
    """Replace the data (channels, time) of `subjects` by `change(data, sound, names)`."""
    trials = []
    for presentation in study.presentations:
        trial = presentation.trial
        if trial.subject in subjects:
            raw, level = presentation.recording.open(), read_features(trial.features)[:, 0]
            seconds = presentation.recorded_at(np.arange(len(level)) / trial.features_rate)
            sound = np.interp(raw.times, seconds, (level - level.mean()) / level.std(), 0, 0)
            data = change(raw.get_data(), sound, np.array(raw.ch_names))
            raw = mne.io.RawArray(data, raw.info, verbose=False)
            trials.append(replace(trial, recording=raw, onset=presentation.origin, delay=0))
    return trials


def test_every_entry_refuses_a_leak_in_a_listener_with_only_test_trials(tmp_path):
    clean = planted_study()
    leaky = altered(clean, lambda x, sound, names: x - np.outer(names == "Oz", sound), ["03"])
    others = [
        presentation.trial
        for presentation in clean.presentations
        if presentation.trial.subject != "03"
    ]
    study = neurolit.Study.from_trials(others + leaky, montage="biosemi64")
    for entry in (
        lambda: neurolit.check(study),
        lambda: neurolit.check(study, align=tmp_path / "alignment.png"),
        lambda: neurolit.run(study, "ridge", out=tmp_path / "out", reports=False),
    ):
        with pytest.raises(neurolit.InputError, match=r"^listener '03': crosstalk.* into OZ"):
            entry()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["etard2019/manifest.toml", "dtu2018/all_test.toml"])
def test_real_listeners_are_not_accused_even_with_late_onsets(real_data, name):
    study = open_study(real_data / name, None)
    presentations = study.presentations
    for late in (0, 0.1, 0.15, 0.2):
        study.presentations = [replace(each, origin=each.origin + late) for each in presentations]
        assert not list(find_crosstalk(study, Recipe()))


@pytest.mark.slow
@pytest.mark.parametrize("share", [0, 0.03, 0.1])
@pytest.mark.parametrize("is_spread", [False, True])
def test_a_leak_into_time_reversed_eeg_is_found(real_data, share, is_spread):
    def leak(data, sound, names):
        weights = np.random.default_rng(0).normal(size=len(names)) if is_spread else names == "CP1"
        return data[:, ::-1] + share * np.outer(weights * data.std(axis=1), sound)

    trials = altered(open_study(real_data / "etard2019/manifest.toml", None), leak, ["YH03"])
    study = neurolit.Study.from_trials(trials, drop_channels=["Sound"])
    found = [leak for _, leak in find_crosstalk(study, Recipe())]
    assert len(found) == bool(share)
    for each in found:
        assert abs(each.lag_ms) <= 10
        assert len(each.sensors) > 6 if is_spread else each.sensors == ("CP1",)
