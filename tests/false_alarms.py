"""How often does noise get p <= 0.05? Run `python tests/false_alarms.py [STUDIES]`.

Each made-up study goes through `neurolit.run`, from its recordings on.
"""

import itertools
import logging
import os
import sys
from tempfile import TemporaryDirectory

import mne
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

import neurolit

RATE = 50
SENSORS = ["Fz", "Cz", "Pz", "Oz"]
SHARED = ("nothing", "a drift", "an onset response", "half their noise")
TEST_SETS = {"one of 14 s": [14], "one of 45 s": [45], "3 of 20 s": [20] * 3, "8 of 5 s": [5] * 8}


def smooth(rng, length, width):
    values = gaussian_filter1d(rng.normal(size=(length, width)), 1.5, axis=0)
    return values / values.std()


def drift(rng, length, width):
    walk = rng.normal(size=(length, width)).cumsum(axis=0)
    return 3 * walk / walk.std(axis=0)


def made_up_study(seed, test_seconds, shared="nothing", listeners=3, gain=0):
    """The listeners follow the speech by `gain`, and have `shared` in common besides."""
    rng, trials = np.random.default_rng(seed), []
    info, scalp = mne.create_info(SENSORS, RATE, "eeg"), rng.normal(size=len(SENSORS))
    lengths = {"train": [20, 20], "validation": [10], "test": test_seconds}
    warm_up = drift(rng, 60 * RATE, len(SENSORS)) + np.outer(np.arange(60 * RATE) ** 0.3, scalp)
    for split, seconds in ((name, each) for name in lengths for each in lengths[name]):
        speech, length = smooth(rng, seconds * RATE, 1), (seconds + 1) * RATE
        common = gain * np.pad(speech, ((8, RATE - 8), (0, 0))) * scalp
        if shared == "a drift":
            speech, common = speech + drift(rng, len(speech), 1), common + warm_up[:length]
        elif shared == "an onset response":
            speech[10:20] += 6
            common[18:28] += 6 * scalp
        elif shared == "half their noise":
            common += smooth(rng, length, len(SENSORS))
        story = {"stimulus": f"story{len(trials)}", "features": speech, "features_rate": RATE}
        for subject in range(listeners):
            signal = 1e-5 * (common + smooth(rng, length, len(SENSORS)))
            raw = mne.io.RawArray(signal.T, info, verbose="ERROR")
            trials.append(neurolit.Trial(f"{subject:02}", raw, onset=0, split=split, **story))
    return neurolit.Study.from_trials(trials, montage="biosemi16")


def run_briefly(study, **settings):
    with TemporaryDirectory() as out:
        settings = {"noise_draws": 1} | settings
        return neurolit.run(study, protocol="pooled", out=out, overrides=settings, reports=False)


def p_values_of_noise(count):
    cases = itertools.cycle(itertools.product(TEST_SETS, SHARED))
    for seed, (test_set, shared) in zip(range(count), cases, strict=False):
        keep_drifts = {"highpass": 0} if shared == "a drift" else {}
        results = run_briefly(made_up_study(seed, TEST_SETS[test_set], shared), **keep_drifts)
        for who, table in {"listener": results.table, "group": results.group}.items():
            rows = table.loc[table.metric.str.startswith("p_"), ["metric", "value"]]
            yield rows.assign(who=who, shared=shared, test_set=test_set)


if __name__ == "__main__":
    logging.disable(logging.INFO)
    with TemporaryDirectory() as cache:
        os.environ |= {"NEUROLIT_CACHE_DIR": cache, "TQDM_DISABLE": "1"}
        found = pd.concat(p_values_of_noise(int(sys.argv[1]) if sys.argv[1:] else 320))
    found = found.assign(everything="all", alarm=100.0 * (found.value <= 0.05))
    for rows in ("everything", "shared", "test_set"):
        print(found.pivot_table("alarm", rows, ["who", "metric"]).round(1).to_string(), end="\n\n")
    print(f"p <= 0.01: {(found.value <= 0.01).mean():.2%}. The smallest: {found.value.min():.2g}.")
