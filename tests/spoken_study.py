"""Simulate non-linear listeners who hear 30 minutes of distinct speech from espeak-ng.

    python tests/spoken_study.py DATA FOLDER

DATA holds `words/little_prince_en.csv`. FOLDER becomes a study, with `manifest.toml`.
"""

import argparse
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import soundfile

from neurolit.simulation.simulate import simulate

STORIES, SECONDS, WORDS = 10, 180, 700  # more words than fit, so that each story can be cut
SPLITS = ["train"] * 7 + ["validation"] + ["test"] * 2


def punctuate(words):
    """Put commas and full stops where the narrator paused."""
    pauses = words.whole_time_onset.shift(-1) - words.whole_time_offset
    marks = pd.cut(pauses, [-1e9, 0.15, 0.5, 1e9], labels=["", ",", "."]).astype(str)
    return (words.word + marks).dropna().tolist()


def hold_out(path):
    """Split the stories, and leave the last two listeners no trial but those of the test."""
    trials = pd.read_csv(path, dtype=str)
    trials["split"] = [SPLITS[int(name[-2:])] for name in trials.stimulus]
    trials[(trials.subject <= "04") | (trials.split == "test")].to_csv(path, index=False)


def main(data, folder):
    text = punctuate(pd.read_csv(data / "words/little_prince_en.csv", keep_default_na=False))
    with TemporaryDirectory() as speech:
        for number in range(STORIES):
            path = Path(speech, f"story{number:02}.wav")
            story = " ".join(text[number * WORDS : (number + 1) * WORDS])
            subprocess.run(["espeak-ng", "-w", path], input=story, text=True, check=True)
            sound, rate = soundfile.read(path)
            assert len(sound) >= SECONDS * rate
            soundfile.write(path, sound[: SECONDS * rate], rate)
        manifest = simulate(folder, listeners=6, snr=0.05, speech=speech, nonlinear=True)
    hold_out(folder / "trials.csv")
    print(manifest)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    main(**vars(parser.parse_args()))
