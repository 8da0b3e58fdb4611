"""What lies outside a trial, and how a session is cut into files, must not change its signal.

The listener is simulated. The right answer is always the same samples, cleaned without the trouble.
"""

from dataclasses import replace

import mne
import numpy as np
import pytest
from scipy.signal import lfilter

from neurolit import Study, Trial
from neurolit.core.sections import Preprocessing
from neurolit.data.preprocessing import preprocess_all

RATE = 50
NAMES = mne.channels.make_standard_montage("biosemi32").ch_names
STEPS = {"scale": {}, "whiten": {"whiten": True}, "equalise": {"equalise": True}}
every_step = pytest.mark.parametrize("step", STEPS)


def brain(seconds, seed=0):
    """Eight sources with different spectra, over weak sensor noise and large offsets."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(99)
    poles = np.linspace(0.2, 0.9, 8)
    sources = [lfilter([1], [1, -pole], rng.normal(size=seconds * RATE)) for pole in poles]
    mixed = fixed.normal(size=(32, 8)) @ sources + 0.4 * rng.normal(size=(32, seconds * RATE))
    return 1e-5 * (mixed + 100 * fixed.normal(size=(32, 1)))


def trial(data, **columns):
    raw = mne.io.RawArray(data, mne.create_info(NAMES, RATE, "eeg"), verbose="ERROR")
    return Trial("01", raw, "story", features=np.arange(40.0), features_rate=10, **columns)


def clean(trials, step="equalise", **settings):
    study = Study.from_trials(trials, montage="biosemi32")
    settings = Preprocessing(rate=RATE, clamp=10, **STEPS[step], **settings)
    return preprocess_all(study.presentations, study.facts, settings)


def error(found, right):
    """The size of the difference, as a share of the right signal's."""
    return np.linalg.norm(found.astype(float) - right) / np.linalg.norm(right.astype(float))


def moving(data, seconds, size, patterns=32):
    rng = np.random.default_rng(1)
    burst = rng.normal(size=(32, patterns)) @ rng.normal(size=(patterns, seconds * RATE))
    return data[:, :1] + size * 1e-5 * burst / np.sqrt(patterns)


OUTSIDE = {
    "a loud burst": lambda data: moving(data, 5, 150),
    "more artefact than signal": lambda data: moving(data, 100, 50),
    "a quiet burst in every direction": lambda data: moving(data, 20, 4),
    "zeros": lambda data: np.zeros((32, 100 * RATE)),
    "NaN": lambda data: np.full((32, 100 * RATE), np.nan),
    "a held value": lambda data: np.repeat(data[:, -1:], 30 * RATE, axis=1),
}


@pytest.mark.parametrize(
    ("trouble", "step"),
    [*((each, "equalise") for each in OUTSIDE), ("a loud burst", "whiten"), ("zeros", "scale")],
)
def test_what_lies_before_and_after_changes_little(trouble, step):
    data = brain(120)
    extra, inner = OUTSIDE[trouble](data), slice(4 * RATE, -4 * RATE)
    right = clean([trial(data)], step)[0].values[inner]
    after = clean([trial(np.hstack([data, extra]))], step)[0].values[: data.shape[1]]
    before = clean([trial(np.hstack([extra, data]))], step)[0].values[extra.shape[1] :]
    assert max(error(after[inner], right), error(before[inner], right)) < 0.06


@every_step
@pytest.mark.parametrize("trouble", ["rails", "pops"])
def test_one_electrode_does_not_spoil_the_others(trouble, step):
    data = brain(120)
    right, spoilt = clean([trial(data)], step)[0].values, data.copy()
    if trouble == "rails":
        spoilt[5, 1000:2500] = 0.26
    else:
        for start in range(500, 5500, 700):
            spoilt[5, start : start + 200] += 5e-3 * np.exp(-np.arange(200) / 20)
    (found,) = clean([trial(spoilt)], step)
    assert error(np.delete(found.values, 5, axis=1), np.delete(right, 5, axis=1)) < 0.15
    assert f"railed or popped: {NAMES[5]}." in " ".join(found.record["notes"])


@pytest.mark.parametrize("trouble", ["rails", "is loose"])
def test_an_electrode_that_mostly_fails_is_as_if_marked_bad(trouble):
    data = brain(60)
    right, spoilt = clean([trial(data, bads=[NAMES[5]])])[0], data.copy()
    if trouble == "rails":
        spoilt[5, 500:] = -0.26
    else:
        spoilt[5] += 1e-2 * np.random.default_rng(2).normal(size=data.shape[1])
    (found,) = clean([trial(spoilt)])
    assert found.sensors.names == right.sensors.names
    assert error(found.values, right.values) < 0.01


def in_files(data, **columns):
    return [
        trial(piece, **columns) for piece in np.split(data, data.shape[1] // (6 * RATE), axis=1)
    ]


def middles(signals):
    return np.array([signal[RATE:-RATE] for signal in signals])


@every_step
def test_short_files_are_cleaned_like_one_long_file(step):
    data = brain(120)
    right = middles(np.split(clean([trial(data)], step)[0].values, 20))
    files = in_files(data)
    files[3] = trial(1e6 * files[3].recording.get_data())  # in microvolts
    pooled, alone = (
        error(middles([each.values for each in clean(files, step, noise=noise)]), right)
        for noise in ("session", "file")
    )
    assert pooled < 0.06 < alone


def test_short_files_may_differ_in_their_bad_channels():
    data = brain(120)
    found = clean([replace(each, bads=[NAMES[at]]) for at, each in enumerate(in_files(data))])
    for at in (0, 11):
        right = np.split(clean([trial(data, bads=[NAMES[at]])])[0].values, 20)[at]
        assert NAMES[at].upper() not in found[at].sensors.names
        assert error(middles([found[at].values]), middles([right])) < 0.08


def test_a_lone_short_file_borrows_from_a_long_one():
    data = brain(126)
    right = clean([trial(data)])[0].values[: 6 * RATE]
    short, long = clean([trial(data[:, : 6 * RATE]), trial(data[:, 6 * RATE :])])
    assert error(middles([short.values]), middles([right])) < 0.06
    assert long.values.filename == clean([trial(data[:, 6 * RATE :])])[0].values.filename


def test_a_pool_ignores_onsets_splits_and_order_but_not_sessions_or_listeners():
    files = in_files(brain(24))
    entry = clean(files)[0].values.filename
    moved = [
        replace(each, onset=1, drift_ppm=50, split="test", stimulus="tale") for each in files[::-1]
    ]
    assert clean(moved)[0].values.filename == entry
    others = in_files(brain(12, 1), session="day 2")
    others += [replace(each, subject="02") for each in in_files(brain(12, 2))]
    assert clean(files + others)[0].values.filename == entry
