"""How the files in `0.1.0/` were written. It needs neurolit 0.1.0, and is never run again.

Run it in an empty folder, so that the files hold no path of the machine.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np
import pandas as pd
from safetensors.numpy import save_file

import neurolit
from neurolit.core.device import choose_compute
from neurolit.data.stimuli import read_audio
from neurolit.features.acoustics import envelope
from neurolit.training.batches import Feed
from neurolit.training.preparation import plan, prepare
from neurolit.training.scoring import score_blocks

SENSORS = ["Fz", "FC3", "FC4", "Cz", "CP5", "CP6"]
COMMON = {"window": 1, "overlap": 0.0, "rate": 32, "max_epochs": 6, "precision": "float32"}
COMMON |= {"noise_draws": 1, "batch_size": 16}
NETWORK = {"width": 4, "depth": 1, "spatial_width": 4, "ica": False}
WORDS = {"target": "w2v", "word_vectors": "study/vectors.txt", "beam_width": 0, "tsss": False}
RECIPES = {
    "compact": ("default", {"spatial_width": 4, "pesa_blocks": 1, "width": 4}),
    "ridge": ("ridge", {}),
    "brainmagic": ("brainmagic", NETWORK | {"spatial_width": 2}),
    "words": ("fusion", NETWORK | WORDS | {"encoder": "brainmagic"}),
}


def write_study(folder: Path) -> None:
    """Simulate a study, and keep six electrodes at 50 Hz and the envelope of the sound."""
    folder.mkdir()
    with TemporaryDirectory() as scratch:
        source = neurolit.simulate(scratch, listeners=2, stories=3, minutes=0.3, snr=1).parent
        trials = pd.read_csv(source / "trials.csv", dtype=str)
        for row in trials.itertuples():
            raw = mne.io.read_raw(source / row.recording, preload=True)
            start = (mne.find_events(raw)[0, 0] - raw.first_samp) / raw.info["sfreq"]
            raw = raw.pick(SENSORS).resample(50).set_annotations(mne.Annotations(start, 0, "start"))
            with raw.info._unlock():
                raw.info["dig"] = None
                for channel in raw.info["chs"]:
                    channel["cal"] = float(np.abs(raw.get_data()).max() / 30_000)
            raw.save(folder / Path(row.recording).name, fmt="short")
            level = envelope(read_audio(source / row.audio), 50).astype(np.float16)
            np.save(folder / f"{row.stimulus}.npy", level)
            pd.read_csv(source / row.words, sep="\t").to_csv(
                folder / f"{row.stimulus}.tsv", sep="\t", index=False, float_format="%.2f"
            )
    trials.drop(columns="audio").assign(
        recording=[Path(each).name for each in trials.recording],
        onset="start",
        words=trials.stimulus + ".tsv",
        features=trials.stimulus + ".npy",
        features_rate=50,
        split=trials.stimulus.map({"story01": "train", "story02": "validation", "story03": "test"}),
    ).to_csv(folder / "trials.csv", index=False)
    (folder / "manifest.toml").write_text(
        'name = "released"\ntrials = "trials.csv"\nlanguage = "en"\nline_frequency = 50\n'
        "simulated = true\n"
    )
    spoken = [pd.read_csv(path, sep="\t").word for path in sorted(folder.glob("*.tsv"))]
    words = sorted(set(pd.concat(spoken)))
    vectors = np.random.default_rng(0).normal(size=(len(words), 4)).round(2)
    pd.DataFrame(vectors, words).to_csv(folder / "vectors.txt", sep=" ", header=False)


def scores_of(folder: Path) -> dict[str, np.ndarray]:
    """Score each listener's test windows against all test segments; `new` is 01 as a stranger."""
    model, scores = neurolit.load_model(folder), {}
    compute, study = choose_compute("float32"), neurolit.open_study("study")
    windows = prepare(plan(study, model.blueprint.recipe)).windows
    pool = np.flatnonzero(windows.segments.split == "test")
    for name, subject in {"01": "01", "02": "02", "new": "01"}.items():
        known = [subject] if name == "new" else model.blueprint.listeners
        feed = Feed(windows.select("test", [subject]), known, compute.device)
        ((_, block),) = score_blocks(model.for_listener(name), feed, pool, compute)
        scores[f"{folder.name}/{name}"] = block.numpy()
    return scores


if __name__ == "__main__":
    mne.set_log_level("ERROR")
    write_study(Path("study"))
    expected = {}
    for name, (recipe, settings) in RECIPES.items():
        options = {"overrides": COMMON | settings, "reports": False}
        with TemporaryDirectory() as scratch:
            neurolit.run("study", recipe, "pooled", out=scratch, **options)
            shutil.copytree(Path(scratch, "models/pooled"), Path("models", name))
        expected |= scores_of(Path("models", name))
    options = {"overrides": COMMON | RECIPES["compact"][1], "reports": False}
    neurolit.run("study", subjects="01", out="results", **options)
    shutil.rmtree("results/.locks")
    save_file(expected, "scores.safetensors")
