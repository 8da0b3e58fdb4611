"""Locate real EEG among eleven hours of speech: the figures of docs/results.md.

    python tests/locating_study.py DATA/etard2019 whole excerpts noise session scale

The candidates are the book's four parts, and parts 1, 2 and 4 at 81 other speeds. Every recording is
of part 3, on which no model has trained. A zero-shot model has not trained on the listener either.
"""

import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np
import pandas as pd
import soxr

import neurolit
from neurolit.core.device import choose_compute
from neurolit.datasets.opening import open_manifest
from neurolit.decoder.candidates import describe_candidates
from neurolit.evaluation.controls import matched_noise
from neurolit.readers.ready_features import read_features
from neurolit.search.offsets import make_library, make_query
from neurolit.search.passages import locate
from neurolit.search.scan import scan
from neurolit.search.streams import speech_stream

mne.set_log_level("ERROR")
FOLDER = Path(sys.argv[1])
STUDY = neurolit.open_study(FOLDER / "manifest.toml")
TRIALS = [each.trial for each in STUDY.presentations]
TESTS = {each.trial.subject: each for each in STUDY.presentations if each.trial.split == "test"}
TRAINED = sorted({trial.subject for trial in TRIALS if trial.split == "train"})
RATE = 50  # of the default recipe


def study_of(trials):
    return neurolit.Study.from_trials(trials, drop_channels=["Sound"])


@cache
def envelopes():
    """Part 3 comes first."""
    book = pd.read_csv(FOLDER / "book.csv").set_index("stimulus").features
    parts = {name: read_features(f"{FOLDER}/{book[name]}") for name in ["part3", *book.index]}
    speeds = np.geomspace(0.75, 1.3, 82)
    return parts | {
        f"{name} at {speed:.3f}": soxr.resample(values, 100 * speed, 100)
        for name, values in parts.items()
        for speed in np.delete(speeds, np.abs(speeds - 1).argmin())
        if name != "part3"
    }


def candidates():
    return [
        neurolit.Trial("-", "-", name, features=values, features_rate=100)
        for name, values in envelopes().items()
    ]


@cache
def source(without):
    return neurolit.fit(study_of([trial for trial in TRIALS if trial.subject != without]))


@cache
def decoder_for(subject, adapted):
    start = source(subject if subject in TRAINED else None)
    own = [trial for trial in TRIALS if (trial.subject, trial.split) == (subject, "train")]
    return start.adapt(study_of(own)) if adapted else start


def cases():
    yield from ((subject, False) for subject in TESTS)
    yield from ((subject, True) for subject in TESTS if subject in TRAINED)


def recording(subject):
    return TESTS[subject].recording.open().copy().load_data().drop_channels(["Sound"])


def streams(decoder):
    targets = (soxr.resample(values, 100, RATE) for values in envelopes().values())
    return [speech_stream(decoder.model, each, choose_compute()) for each in targets]


def query_of(decoder, data, info):
    return make_query(decoder.transform(data, info=info).values, RATE)


def whole():
    """Each recording, with no onset, through `decode`."""
    for subject, adapted in cases():
        trial = neurolit.Trial(subject, recording(subject))
        found = decoder_for(subject, adapted).decode(trial, candidates=candidates(), top=1).passages
        starts = (
            found.recording_onset - found.stimulus_onset,
            found.recording_offset - found.stimulus_offset,
        )
        errors = np.abs(np.array(starts, float) - TESTS[subject].origin).max(axis=0)
        shown = found[["stimulus", "stimulus_onset", "stimulus_offset", "p"]].assign(error=errors)
        print(
            subject,
            "adapted" if adapted else "zero-shot",
            shown.round({"error": 3}).values.tolist(),
        )


def excerpts():
    """Four excerpts of each length from each recording, cleaned by themselves or with all of it."""
    rows = []
    for subject, adapted in cases():
        decoder, raw, heard = decoder_for(subject, adapted), recording(subject), TESTS[subject]
        speech, stream = streams(decoder), decoder.transform(raw).values
        for seconds in (15, 30, 60):
            for start in np.linspace(0, heard.stop - seconds, 4).round():
                first = round((heard.origin + start) * RATE)
                alone = raw.get_data(None, 2 * first, 2 * first + seconds * 100)
                queries = {
                    "alone": query_of(decoder, alone, raw.info),
                    "whole": make_query(stream[first : first + seconds * RATE], RATE),
                }
                for cleaned, query in queries.items():
                    leads = scan(query, make_library(speech, query))
                    best = next(e for e in leads if e.stop - e.start == len(query.values))
                    is_right = abs(best.offset / RATE - start) <= 0.05
                    rows.append((cleaned, "adapted" if adapted else "zero-shot", seconds, is_right))
    table = pd.DataFrame(rows, columns=["cleaned", "model", "seconds", "right"])
    print(table.groupby(["cleaned", "model", "seconds"]).right.agg(["mean", "size"]).round(2))


def noise():
    """Searches in which there is nothing to find. They report down to p = 0.5, to test p itself."""
    rng, rows = np.random.default_rng(0), []
    for subject in TESTS:
        decoder, raw = decoder_for(subject, False), recording(subject)
        speech, data = streams(decoder), raw.get_data()
        spans = [(0, data.shape[1]), *((start, start + 6000) for start in range(0, 8001, 2000))]
        spans += [(start, start + 3000) for start in range(0, 9001, 3000)]
        for start, stop in spans:
            piece = data[:, start:stop]
            kinds = {"part 3 left out": piece, "reversed": piece[:, ::-1].copy()}
            for kind, values in (kinds | {"noise": matched_noise(piece.T, rng).T}).items():
                query = query_of(decoder, values, raw.info)
                found = locate(query, make_library(speech[kind == "part 3 left out" :], query), 0.5)
                rows.append((kind, min([1, *(np.exp(each.log_p) for each in found)])))
    table = pd.DataFrame(rows, columns=["kind", "p"])
    below = {f"p <= {level}": table.p <= level for level in (0.01, 0.05, 0.2, 0.5)}
    print(pd.DataFrame(below | {"searches": 1}).groupby(table.kind).sum(), table.p.min())


def session():
    """Part 3 in two pieces that overlap, a part of the training book, and gaps of reversed EEG."""
    for subject in sorted(set(TRAINED) & set(TESTS)):
        raw, heard = recording(subject), TESTS[subject]
        other = next(
            e for e in STUDY.presentations if (e.trial.subject, e.trial.split) == (subject, "train")
        )
        extra = other.recording.open().get_data(raw.ch_names)
        gap, pieces, truth = extra[:, ::-1], [], []
        plays = [
            (heard, raw.get_data(), 0, 90),
            (other, extra, 10, 120),
            (heard, raw.get_data(), 50, 141),
        ]
        for number, (each, data, start, stop) in enumerate(plays):
            pieces.append(gap[:, 3000 * number :][:, : (2000, 3000, 1000)[number]])
            first = sum(piece.shape[1] for piece in pieces) / 100
            truth.append((each.stimulus.name, first, first + stop - start, start))
            pieces.append(data[:, round((each.origin + start) * 100) :][:, : (stop - start) * 100])
        joined = soxr.resample(np.hstack([*pieces, gap[:, -2000:]]).T, 100, 100 * 1.0005).T
        trial = neurolit.Trial(subject, mne.io.RawArray(joined, raw.info))
        for adapted in (False, True):
            found = (
                decoder_for(subject, adapted).decode(trial, candidates=candidates(), top=1).passages
            )
            print(
                subject,
                "adapted" if adapted else "zero-shot",
                [_errors(row, truth) for row in found.itertuples()],
            )


def _errors(row, truth):
    """Return the stimulus, the larger error of the offset at the two ends, and the errors of the ends."""
    ends = np.array([row.recording_onset, row.recording_offset]) / 1.0005
    name, first, last, start = min(truth, key=lambda each: abs(each[1] + each[2] - ends.sum()))
    wrong = np.abs([row.stimulus_onset, row.stimulus_offset] - (ends - first + start)).max()
    shown = row.stimulus if row.stimulus == name else f"WRONG: {row.stimulus}"
    return shown, round(float(wrong), 3), (ends - [first, last]).round().tolist()


MEASURED = """
import time; from neurolit.cli.main import main; main()
peak = next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]
print(f"{time.process_time():.0f} s of CPU, {int(peak) / 1e6:.2f} GB")
"""


def scale():
    """The command line on an hour of EEG at 250 Hz, among 10 and 100 hours of cached candidates."""
    with TemporaryDirectory() as scratch:
        folder, raws = Path(scratch), [recording(subject) for subject in TESTS]
        hour = np.hstack([raw.get_data(raws[0].ch_names) for raw in raws * 3])[:, :360_000]
        mne.io.RawArray(hour, raws[0].info).resample(250).save(folder / "hour_raw.fif")
        others, rng = [*envelopes().values()][1:], np.random.default_rng(0)
        np.save(folder / "0.npy", envelopes()["part3"])
        for number in range(1, 401):  # a quarter of an hour each
            pieces = [others[index] for index in rng.choice(len(others), 9)]
            np.save(folder / f"{number}.npy", np.concatenate(pieces)[:90_000])
        for hours in (10, 100):
            names = range(4 * hours + 1)
            table = {"stimulus": names, "features": [f"{name}.npy" for name in names]}
            pd.DataFrame(table).assign(features_rate=100).to_csv(folder / "speech.csv", index=False)
            speech = neurolit.load_decoder("eeg-envelope")
            describe_candidates(speech, open_manifest(folder / "speech.csv", None, "speech"), [])
            command = [sys.executable, "-c", MEASURED, "decode", "eeg-envelope", "hour_raw.fif"]
            command += ["--candidates", "speech.csv", "--out", f"out{hours}"]
            began = time.perf_counter()
            said = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
            found = pd.read_csv(folder / f"out{hours}/passages.csv").stimulus.value_counts()
            seconds, cost = time.perf_counter() - began, said.stdout.splitlines()[-1]
            print(f"{hours} hours: {seconds:.0f} s, {cost}; found {found.to_dict()}")


if __name__ == "__main__":
    for section in sys.argv[2:]:
        {each.__name__: each for each in (whole, excerpts, noise, session, scale)}[section]()
