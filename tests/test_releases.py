"""Each importer on a stand-in of its release, and on the real metadata that is at hand."""

import shutil
import struct
from collections import Counter

import mne
import numpy as np
import pandas as pd
import pytest
import stand_ins
from scipy.io import savemat

from neurolit.core.errors import InputError
from neurolit.core.recipes import load_recipe
from neurolit.data.layout import Layout, frames_of
from neurolit.data.splits import split_study
from neurolit.data.windows import cut_windows
from neurolit.datasets.opening import import_release, open_manifest, open_study
from neurolit.datasets.releases import load_release
from neurolit.features.targets import resolve_target, target_of


@pytest.fixture(autouse=True)
def quiet():
    with mne.use_log_level("ERROR"):
        yield


@pytest.fixture
def root(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # raw recordings are large


def windows_of(study, rate=500, window=2):
    settings = {"preprocessing.rate": rate, "preprocessing.delay": 0, "segments.window": window}
    settings |= {"target.name": "envelope", "preprocessing.lowpass": 0}
    recipe = resolve_target(study, load_recipe("ridge", settings))
    parts = split_study(study, recipe.split, window)
    return cut_windows(
        Layout(study, recipe, parts),
        target_of(recipe.target).compute(Layout(study, recipe, parts)).targets,
    )


def lag_of(windows, row):
    """Return the samples by which a window's response lags its target."""
    passage, length = windows.passages[row.passage], windows.length
    values = passage.signal.values[row["sample"] : row["sample"] + length].astype(float)
    frames = frames_of(windows.parts[passage.part], windows.recipe.preprocessing.rate)
    first = windows.segments.frame[row.segment] - frames.start
    target = windows.targets[passage.part][first : first + length, 0]
    response = values @ ((target - target.mean()) @ (values - values.mean(axis=0)))
    reach = length // 10
    inner = np.diff(target)[reach:-reach]  # steps give a sharp peak, which no high-pass moves
    shifted = np.lib.stride_tricks.sliding_window_view(np.diff(response), len(inner))
    match = np.corrcoef(inner, shifted)[0, 1:]
    return match.argmax() - reach if match.max() > 0.5 else np.inf


def lags(windows):
    """Return the lag in the first and in the last window of every passage."""
    groups = [rows for _, rows in windows.table.groupby("passage")]
    assert len(groups) == len(windows.passages)
    return np.array([[lag_of(windows, rows.iloc[at]) for at in (0, -1)] for rows in groups])


def assert_aligned(study, **settings):
    windows = windows_of(study, **settings)
    assert np.abs(lags(windows)).max() <= 1
    return windows


def assert_words(study, truth, labels="words"):
    for name, stimulus in study.stimuli.items():
        assert [word.lower() for word in stimulus.words.words] == getattr(truth[name], labels)
        times = np.stack([stimulus.words.onsets, stimulus.words.offsets], axis=1)
        np.testing.assert_allclose(times, truth[name].times, atol=1e-3)


def rows_of(study):
    return [
        (presentation.trial.subject, presentation.trial.stimulus)
        for presentation in study.presentations
    ]


def said(study, text):
    return any(text in note for note in study.notes)


def variant(root, base, correction):
    path = root / "variant.toml"
    path.write_text(f'base = "{base}"\ncorrections = [{{{correction}, reason = "A test."}}]')
    return path


def test_smn4lang(root):
    truth = stand_ins.smn4lang(root)
    study = open_study("sem4lang", root)
    assert rows_of(study) == [("06", "story_2"), ("05", "story_10"), ("05", "story_58")]
    assert len(assert_aligned(study).sensors) == 306
    assert_words(study, truth, "characters")
    assert (study.facts.line_frequency, study.facts.language) == (50, "zh")
    assert said(study, "copies of those of listener 05") and said(study, "06, story_17: its events")
    assert said(study, "Not downloaded yet: listener(s) 01, 02")

    # The measure can fail: it sees the delay at the start, and the drift by the end.
    bare = open_study(variant(root, "smn4lang", "delay = 0, drift_ppm = 0"), root)
    start, end = lags(windows_of(bare))[0]
    assert abs(start - 20) <= 1 and end >= start + 2

    for subject in ("05", "06", "09"):
        cleaned = stand_ins.made(root / f"derivatives/preprocessed_data/sub-{subject}/MEG")
        (root / f"sub-{subject}/meg").rename(cleaned)
    shutil.rmtree(root / "derivatives/annotations")
    manifest = open_manifest("smn4lang", root)
    assert [(t.recording.parent.name, t.words) for t in manifest.trials] == [("MEG", None)] * 3
    assert said(manifest, "cleaned copy")


def test_broderick2018(root):
    truth = stand_ins.broderick2018(root)
    study = open_study("broderick2018", root)
    assert (
        list(study.stimuli) == ["audio01", "audio02", "audio20"] and len(study.presentations) == 5
    )
    windows = assert_aligned(study)
    assert_words(study, truth)
    assert {(h.trial.scale, h.stop) for h in study.presentations} == {(1e-6, 7)}
    left_out = [set(windows.sensors) - set(p.signal.sensors.names) for p in windows.passages]
    assert set().union(*left_out) == {"A2", "A3", "A21"} and {len(each) for each in left_out} == {1}

    (root / "stimuli/audio02.wav").write_text("version https://git-lfs.github.com/spec/v1\n")
    study = open_study("broderick2018", root)
    assert list(study.stimuli) == ["audio01", "audio20"] and said(study, "no audio: audio02")


def test_armeni2022(root, real_data):
    truth = stand_ins.armeni2022(root, real_data / "vendor")
    study = open_study("armeni2022", root)
    expected = [("003", "01_2"), ("003", "04_1"), ("002", "08_3"), ("002", "08_4"), ("003", "08_4")]
    assert rows_of(study) == expected
    windows = assert_aligned(study)
    assert_words(study, truth)
    assert all(name.startswith("M") for name in windows.sensors)
    unstable = set(windows.sensors) - set(windows.passages[1].signal.sensors.names)
    assert unstable == {"MRC23", "MLO22", "MRP55", "MLC23"}
    assert study.presentations[0].trial.drift_ppm == 5.7

    (wrong := root / "wrong.toml").write_text('base = "armeni2022"\nline_frequency = 60')
    with pytest.raises(InputError, match="mains at 50 Hz, not 60"):
        open_manifest(wrong, root)
    unlisted = open_manifest(variant(root, "armeni2022", "ignore_words = false"), root)
    assert said(unlisted, "003, 08_4: its word events") and len(unlisted.trials) == 4
    shutil.rmtree(root / "sub-002")
    assert said(open_manifest("armeni2022", root), "no words: 08_4")


def test_pkueeg2025(root):
    truth = stand_ins.pkueeg2025(root)
    study = open_study(root)  # as a BIDS folder, it must still get its corrections
    expected = [("18", "story-02"), ("18", "story-18"), ("18", "story-22")]
    assert rows_of(study) == [*expected, ("01", "story-34"), ("11", "story-34")]
    windows = assert_aligned(study)
    assert_words(study, truth, "characters")
    assert len(windows.sensors) == 57 + 5 + 2
    sensors = {(p.subject, len(p.signal.sensors.names)) for p in windows.passages}
    assert sensors == {("18", 62), ("18", 60), ("01", 59), ("11", 59)}
    assert rows_of(open_study("pkueeg2025-neuroscan", root)) == expected

    grid = root / "derivatives/stimulus_annotations/textgrid/story-02_alignment.TextGrid"
    grid.write_text(grid.read_text().replace("xmax = 6\n", "xmax = 5.976\n"))
    with pytest.raises(InputError, match="must drop MP3 padding"):
        open_manifest("pkueeg2025", root)


def test_etard2019(root, monkeypatch):
    stand_ins.etard2019(root / "etard2019")
    monkeypatch.setenv("NEUROLIT_DATA_DIR", str(root))
    study = open_study("etard2019")
    assert [presentation.trial.split for presentation in study.presentations] == ["train", "test"]
    assert len(assert_aligned(study, rate=100).sensors) == 64


def test_meg_masc(root, real_data):
    truth = stand_ins.meg_masc(root, real_data / "vendor")
    study = open_study("meg-masc", root)
    assert [(h.trial.stimulus, h.trial.session, h.trial.split) for h in study.presentations] == [
        ("easy_money_0", "0", "test"),
        ("easy_money_0", "1", "test"),
        ("lw1_0", "0", "validation"),
        ("the_black_willow_2", "1", "train"),
        ("the_black_willow_10", "1", "train"),
    ]
    assert_aligned(study)
    assert_words(study, truth)


@pytest.mark.parametrize("cleaned", [True, False])
def test_libribrain(root, cleaned):
    truth = stand_ins.libribrain(root, cleaned)
    study = open_study("libribrain", root)
    splits = {
        presentation.trial.stimulus: presentation.trial.split
        for presentation in study.presentations
    }
    assert splits == {"Sherlock1_2": "train", "Sherlock1_11": "validation", "Sherlock1_12": "test"}
    assert said(study, "Sherlock2_1: title_01_doyle_64kb.wav does not follow")
    windows = assert_aligned(study, rate=250, window=3)
    assert len(windows.select("test")) == 12  # as many as if it had been played in one piece
    for presentation in study.presentations:
        rows = truth[presentation.trial.stimulus].rows(1.7)
        heard = [row[-1] for row in rows if row[0] == "word"]
        np.testing.assert_allclose(
            presentation.recorded_at(presentation.stimulus.words.onsets), heard
        )


def test_any_bids_folder(root):
    truth = stand_ins.any_bids(root)
    study = open_study(root)
    assert list(study.stimuli) == list(truth) and len(study.presentations) == 5
    assert len(assert_aligned(study).sensors) == 19
    assert_words(study, truth)
    assert said(study, "task-rest")
    late = open_study(variant(root, "bids", 'subjects = ["01"], delay = 0.05'))
    assert {(h.trial.subject, h.trial.delay) for h in late.presentations} == {
        ("01", 0.05),
        ("a2", 0),
    }


def test_real_etard2019_equals_its_own_table(real_data):
    folder = real_data / "etard2019"
    imported, written = (
        {
            (h.trial.subject, h.stimulus.content, h.trial.split, h.origin, h.stop)
            for h in s.presentations
        }
        for s in (open_study("etard2019", folder), open_study(folder))
    )
    assert imported == written and len(imported) == 22


def test_real_smn4lang_events(root, real_data):
    layout = real_data / "layouts/smn4lang"
    files = pd.read_csv(layout / "files.tsv", sep="\t", index_col="path")
    for path in files.index[files.index.str.match(r"sub-.*_events\.tsv")]:
        shutil.copyfile(layout / path, stand_ins.made(root / path))
        (root / path.replace("events.tsv", "meg.fif")).touch()
    for path, size in files.bytes[files.index.str.endswith(".wav")].items():
        fields = b"RIFF", size - 8, b"WAVEfmt ", 16, 1, 1, 16_000, 32_000, 2, 16, b"data", size - 44
        with stand_ins.made(root / path).open("wb") as file:
            file.write(struct.pack("<4sI8sIHHIIHH4sI", *fields))
            file.truncate(size)

    manifest = import_release("smn4lang", root)
    sums = [
        files.checksum[trial.recording.relative_to(root).as_posix()] for trial in manifest.trials
    ]
    assert len(sums) == len(set(sums)) == 715
    assert list(dict.fromkeys(t.stimulus for t in manifest.trials)) == [
        f"story_{n}" for n in range(1, 61)
    ]
    assert manifest.trials[0].onset == 13.726

    # Without the manifest's help, the events alone give the two lost triggers away.
    restored = variant(root, "smn4lang", 'subjects = ["08", "09"], exclude = false')
    assert Counter(note[:22] for note in open_manifest(restored, root).notes if "span" in note) == {
        "Set aside listener 08,": 1,
        "Set aside listener 09,": 1,
    }
    shutil.rmtree(root / "stimuli")  # and with no sound to compare, all distinct runs are listed
    for story in range(1, 61):
        times = {"word": ["你", "好"], "start": [11, 12], "end": [12, 13]}
        path = root / f"derivatives/annotations/story_{story}_word_time.mat"
        savemat(stand_ins.made(path), times)
    trials = open_manifest(restored, root).trials
    sums = {files.checksum[trial.recording.relative_to(root).as_posix()] for trial in trials}
    assert len(trials) == len(sums) == 717


def test_real_broderick2018_sidecars(root, real_data):
    layout = real_data / "layouts/broderick2018"
    model = "sub-007/eeg/sub-007_task-listening_run-01"  # for runs whose sidecars are not at hand
    samples = 1e8 * np.random.default_rng(0).normal(size=(600, 128)).astype("<f4")
    for path in pd.read_csv(layout / "files.tsv", sep="\t").path:
        stem, _, ending = path.rpartition("_")
        if (layout / path).exists():
            shutil.copyfile(layout / path, stand_ins.made(root / path))
        elif (other := layout / f"{model}_{ending}").exists():
            text = other.read_text("utf-8").replace(model.split("/")[-1], stem.split("/")[-1])
            stand_ins.made(root / path).write_text(text, "utf-8")
        else:
            samples[: 600 * ("run-01" in path)].tofile(stand_ins.made(root / path))
    trials = {(t.subject, t.stimulus): t for t in import_release("broderick2018", root).trials}
    assert len(trials) == 380 and {trial.scale for trial in trials.values()} == {1e-6}
    for path in layout.glob("sub-*/eeg/*_channels.tsv"):
        channels = pd.read_csv(path, sep="\t")
        trial = trials[path.name[4:7], f"audio{path.name.split('run-')[1][:2]}"]
        assert list(trial.bads) == channels.name[channels.status == "bad"].tolist()
    assert len(trials["013", "audio01"].bads) > 20


@pytest.mark.parametrize("name", ["smn4lang", "broderick2018", "etard2019"])
def test_shipped_checksums_are_the_releases(name, real_data):
    shipped = pd.read_csv(load_release(name).download.checksums, sep="\t", index_col="path")
    real = pd.read_csv(real_data / f"layouts/{name}/files.tsv", sep="\t", index_col="path")
    assert shipped.checksum.equals((real.algorithm + ":" + real.checksum)[shipped.index])
