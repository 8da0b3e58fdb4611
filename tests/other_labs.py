"""Adapt a model to other labs, and compare it with its start and with a fresh fit.

    python tests/other_labs.py MODEL MANIFEST     each listener of a real study
    python tests/other_labs.py --simulated [RECIPE] [KEY=VALUE ...]

The simulated labs are the simulator's own output, changed afterwards as another lab's equipment
and habits would change it. The figures are those of `gain.csv`: rank accuracy on the test split.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np
import pandas as pd

import neurolit
from neurolit.core.recipes import parse_override
from neurolit.data.manifest_files import read_manifest
from neurolit.features.acoustics import envelope
from neurolit.readers.sound import read_audio

LABS = {
    "the same": {},
    "32 electrodes, 60 ms late": {"every": 2, "delay": 0.06},
    "reversed, 40 ms early": {"sign": -1, "delay": -0.04},
    "electrodes mixed up": {"mix": 20},
    "envelope in decibels": {"compress": lambda level: 33 * np.log10(level.clip(1e-3))},
    "all of these": {
        "every": 2,
        "delay": 0.1,
        "sign": -1,
        "compress": lambda level: 1000 * level**2,
    },
}


def in_lab(trial, every=1, delay=0, sign=1, mix=0, compress=np.asarray):
    """Return a simulated trial as another lab would have recorded and described it."""
    raw = mne.io.read_raw(trial.recording, preload=True)
    raw.drop_channels([name for at, name in enumerate(raw.ch_names[:64]) if at % every])
    raw.apply_function(lambda x: sign * np.roll(x, round(delay * raw.info["sfreq"])), "eeg")
    raw.apply_function(lambda x: np.roll(x, mix, axis=0), "eeg", channel_wise=False)
    features = compress(envelope(read_audio(trial.audio), 100))
    return replace(
        trial, recording=raw, audio=None, words=None, features=features, features_rate=100
    )


def gains(decoder, study):
    """Return each listener's rank accuracy before, after and fresh, in %."""
    rows = {}
    for subject in study.listeners:
        gain = decoder.adapt(study, subject=subject, identity="new").gain
        real = gain.query("condition == 'real' and metric == 'rank_accuracy'")
        assert set(real.held_out) == {"test"}
        rows[subject] = 100 * real.set_index("model").value
    table = pd.DataFrame(rows).T
    return table.assign(better=table[["before", "fresh"]].max(axis=1))


def simulated_gains(folder, recipe="default", settings=(), labs=LABS, listeners=4):
    """Train on four simulated listeners, and adapt to `listeners` others in each of `labs`."""
    manifest = read_manifest(neurolit.simulate(folder, 4 + listeners, stories=4, snr=0.05))
    sources = list(dict.fromkeys(trial.subject for trial in manifest.trials))[:4]
    splits = {manifest.trials[-1].stimulus: "test"}

    def study(is_source, **lab):
        own = [each for each in manifest.trials if (each.subject in sources) == is_source]
        rows = [replace(in_lab(t, **lab), split=splits.get(t.stimulus, "train")) for t in own]
        return neurolit.Study.from_trials(rows, simulated=True)

    decoder = neurolit.fit(study(True), recipe, overrides=dict(map(parse_override, settings)))
    means = {name: gains(decoder, study(False, **lab)).mean() for name, lab in labs.items()}
    return pd.DataFrame(means).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulated", action="store_true")
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    mne.set_log_level("ERROR")
    if arguments.simulated:
        with TemporaryDirectory() as scratch:
            recipe, *settings = arguments.names or ["default"]
            table = simulated_gains(Path(scratch, "study"), recipe, settings)
    else:
        model, manifest = arguments.names
        table = gains(neurolit.load_decoder(model), neurolit.open_study(manifest))
    print(pd.concat([table, table.agg(["mean"])]).round(1))
