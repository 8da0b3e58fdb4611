"""From a recording with no label to an answer and a page. Listeners are simulated unless named."""

import shutil
from dataclasses import replace
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
import soundfile

import neurolit
from neurolit.cli.main import main
from neurolit.decoder.shipped import train_eeg_envelope
from neurolit.readers.transcripts import Transcript

ROOT = Path(__file__).parents[1]
INFO = mne.create_info(["Fz", "Cz", "Pz", "Oz", "T7", "T8"], 50.0, "eeg")
NETWORK = {"rate": 50, "ica": False, "width": 8, "depth": 1, "spatial_width": 8, "window": 1}
NETWORK |= {"max_epochs": 4, "learning_rate": 0.01, "precision": "float32", "target": "features"}
mne.set_log_level("ERROR")


@pytest.fixture(scope="module")
def stories(tmp_path_factory):
    """Three stories of 80 s, whose features are their words' vectors, and those vectors' file."""
    rng, trials = np.random.default_rng(0), []
    vectors = pd.DataFrame(rng.normal(size=(40, 2)), [f"w{n}" for n in range(40)])
    vectors.to_csv(path := tmp_path_factory.mktemp("w2v") / "vectors.txt", sep=" ", header=False)
    for name, split in {"one": "train", "two": "validation", "three": "test"}.items():
        said, edges = rng.integers(40, size=400), np.arange(401) / 5
        words = Transcript(tuple(vectors.index[said]), edges[:-1], edges[1:])
        features = np.repeat(vectors.to_numpy()[said], 10, axis=0)
        data = rng.normal(size=(6, 4100))
        data[:, 8:4008] += (
            0.5 * np.array([[1, -1, 0, 0, 1, -1], [0, 1, 1, -1, -1, 0]]).T @ features.T
        )
        raw = mne.io.RawArray(1e-5 * data, INFO).set_montage("biosemi64")
        columns = {"words": words, "features": features, "features_rate": 50, "split": split}
        trials.append(neurolit.Trial("01", raw, name, **columns))
    return trials, path


def fit(stories, recipe, **settings):
    return neurolit.fit(neurolit.Study.from_trials(stories[0]), recipe, overrides=settings)


def lags(passages):
    return (passages.stimulus_onset - passages.recording_onset).tolist()


@pytest.mark.parametrize("recipe", ["default", "ridge", "cca", "brainmagic", "words"])
def test_every_kind_of_recipe_locates(recipe, stories):
    trials, vectors = stories
    words = {"target": "w2v", "word_vectors": str(vectors), "times": "given"}
    decoder = (
        fit(stories, "brainmagic", **NETWORK | words)
        if recipe == "words"
        else fit(stories, recipe, **(NETWORK if recipe == "brainmagic" else {}))
    )
    late = trials[2].recording.copy().crop(7.3)
    decoded = decoder.decode(late, candidates=trials)
    assert decoded.passages.stimulus.tolist() == ["three"]
    assert lags(decoded.passages) == pytest.approx([7.3], abs=0.05)
    assert " ".join(decoded.text.unit[5:-5]) in " ".join(trials[2].words.words)
    assert len(decoded.text) > 300 and decoder.decode(late, candidates=trials[:2]).passages.empty


def test_a_story_is_followed_across_a_cut(stories):
    whole = stories[0][2].recording
    paused = mne.concatenate_raws([whole.copy().crop(0, 29.98), whole.copy().crop(45)])
    decoded = fit(stories, "default").decode(paused, candidates=stories[0])
    assert lags(decoded.passages) == pytest.approx([0, 15], abs=0.05)
    assert decoded.passages.recording_onset[1] == pytest.approx(30, abs=3)
    assert decoded.answer.startswith("2 passages were found in the recording, from three")


def test_a_wrong_onset_moves_no_passage(stories):
    decoder, heard = fit(stories, "default"), stories[0][2]
    decoded = decoder.decode(replace(heard, onset=10.4), candidates=heard)
    assert lags(decoded.passages) == pytest.approx([0], abs=0.05)
    assert decoded.passages.recording_onset[0] >= 10.4


@pytest.fixture(scope="module")
def lab(small_study, tmp_path_factory):
    """A model, a recording with no positions under two kinds of label, and an untidy folder of sounds."""
    home, study = tmp_path_factory.mktemp("my lab"), small_study.parent
    neurolit.fit(small_study).save(home / "model")
    raw = mne.io.read_raw(study / "recordings/02_story03_raw.fif", preload=True).set_montage(None)
    raw.save(home / "named_raw.fif")
    pins = [f"{bank}{pin}" for bank in "AB" for pin in range(1, 33)]
    raw.rename_channels(dict(zip(raw.ch_names, pins, strict=False))).save(home / "monday_raw.fif")
    (sounds := home / "sounds/<day 2>").mkdir(parents=True)
    shutil.copy(study / "stimuli/story01.wav", home / "sounds")
    soundfile.write(home / "sounds/story01.flac", *soundfile.read(study / "stimuli/story02.wav"))
    soundfile.write(home / "sounds/beep.wav", np.sin(np.arange(800)), 16_000)
    shutil.copy(study / "stimuli/story03.wav", sounds / "=fox.WAV")
    shutil.copy(study / "stimuli/story03.tsv", sounds / "=fox.tsv")
    (sounds / "._=fox.WAV").write_bytes(b"\0\5\26\7")
    (home / "sounds/story01.json").write_text('{"reader": "Anna"}')
    return home


def test_one_command_goes_from_a_recording_and_a_folder_to_an_answer(lab, tmp_path, capsys):
    command = ["decode", lab / "model", lab / "monday_raw.fif", "--candidates", lab / "sounds"]
    command = [*map(str, command), "--out", str(tmp_path)]
    assert main(command) == 1 and "--montage" in capsys.readouterr().err
    assert main([*command, "--montage", "biosemi64", "--drop-channels", "A1,B2"]) == 0
    answer = capsys.readouterr().out.splitlines()[-1]
    assert answer.startswith("Answer (simulated): monday_raw.fif: from 0:0")
    assert "the listener heard <day 2>/=fox from 0:00" in answer

    page, words = (tmp_path / "decoded.html").read_text("utf-8"), pd.read_csv(tmp_path / "text.csv")
    assert "&lt;day 2&gt;/=fox" in page and "<day" not in page and " ".join(words.unit[:9]) in page
    assert "Simulated listeners" in page and "story01.json gives no words" in page
    assert "my lab" not in page + (tmp_path / "decoding.json").read_text("utf-8")


def test_10_20_names_need_no_montage_and_dropped_channels_count_for_nothing(lab):
    raw = mne.io.read_raw(lab / "named_raw.fif", preload=True)
    options = {"candidates": lab / "sounds", "drop_channels": ["Cz"], "identity": "new"}
    first = neurolit.decode(lab / "model", raw, **options)
    second = neurolit.decode(lab / "model", raw.apply_function(lambda x: x[::-1], "Cz"), **options)
    assert "heard <day 2>/=fox" in first.answer and "by their 10-20 names" in repr(first)
    pd.testing.assert_frame_equal(first.table, second.table)


def test_an_unreadable_sound_is_named(lab, tmp_path):
    sounds = shutil.copytree(lab / "sounds", tmp_path / "sounds")
    (sounds / "broken.m4a").write_text("no sound")
    with pytest.raises(neurolit.InputError, match=r"^\S*broken\.m4a: .*Save the sound as WAV"):
        neurolit.decode(
            lab / "model", lab / "monday_raw.fif", candidates=sounds, montage="biosemi64"
        )


def test_each_plain_recording_is_a_listener_unless_one_is_named(lab, small_study):
    files = sorted(small_study.parent.glob("recordings/*story03*"))
    options = {"candidates": small_study.parent / "stimuli/story03.wav"}
    apart = neurolit.decode(lab / "model", files, **options)
    assert apart.passages.subject.tolist() == ["01_story03_raw", "02_story03_raw"]
    assert apart.text.unit.size and "the model's listener 02" in apart.notes[1]
    named = neurolit.decode(lab / "model", files[1], subjects="ben", **options)
    assert "ben heard story03" in named.answer


def test_decoding_into_a_folder_of_format_1_keeps_its_files(stories, tmp_path):
    old = ROOT / "tests/released/0.2.0/decoding"
    out, heard = shutil.copytree(old, tmp_path / "out"), stories[0][2]
    fit(stories, "default").decode(heard, out, candidates=heard, overwrite=True)
    (kept,) = out.glob("set-aside/*/matches.csv")
    assert kept.read_bytes() == (old / "matches.csv").read_bytes()
    assert set(pd.read_csv(kept)) < set(pd.read_csv(out / "matches.csv"))


@pytest.mark.slow
def test_the_example_page_is_what_its_command_finds(real_data):
    example, root = ROOT / "reports/examples/located", real_data / "etard2019"
    (recording,) = root.glob("eeg/*YH10_clean_3.set")
    options = {"candidates": example / "parts.csv", "root": root / "envelopes"}
    unseen = train_eeg_envelope(root, without=["YH10", "part3"])
    found = neurolit.decode(unseen, recording, drop_channels="Sound", **options).passages
    raw = mne.io.read_raw(recording)
    (onset,) = raw.annotations.onset[raw.annotations.description == "storyBegin"]
    for passages in (found, pd.read_csv(example / "passages.csv")):
        assert passages.stimulus.tolist() == ["part3"]
        assert lags(passages) == pytest.approx([-onset], abs=0.05)
