"""Text decoding from files to results, with a toy language model."""

from dataclasses import replace

import mne
import numpy as np
import pandas as pd
import pytest

import neurolit
from neurolit.features.toy_model import write_toy_model
from neurolit.simulation.speech import make_story

CONTROLS = ("random-score", "mismatched", "timing-only", "sound-only")
QUICK = {"noise_draws": 1, "language_layer": 1, "beam_width": 2, "bertscore_model": ""}
QUICK |= {"context_tokens": 1, "precision": "float32", "overlap": 0}
SMALL_FUSION = {"encoder": "brainmagic", "width": 8, "depth": 1, "spatial_width": 8}
SMALL_FUSION |= {"ica": False, "max_epochs": 1}


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    words = [*make_story(2000, np.random.default_rng(0)).words, "zebra"]
    return {"language_model": str(write_toy_model(tmp_path_factory.mktemp("model"), words))}


def simulated_run(folder, toy, snr, listeners):
    manifest = neurolit.simulate(folder / "study", listeners, 5, 1, snr=snr, **toy)
    return neurolit.run(
        manifest, "text", "pooled", out=folder, overrides=QUICK | toy, reports=False
    )


@pytest.fixture(scope="module")
def results(toy, tmp_path_factory):
    return simulated_run(tmp_path_factory.mktemp("run"), toy, snr=3, listeners=2)


def test_text_beats_its_controls_and_knows_how_sure_it_is(results):
    table = results.group.set_index(["condition", "metric"]).value
    assert all(table[control, "p_word_accuracy"] < 0.01 for control in CONTROLS)
    assert table["real", "p_word_partial_r"] < 0.01
    heard = pd.read_csv(results.folder / "study/stimuli/story05.tsv", sep="\t").word
    text = pd.read_csv(results.folder / "text.csv")
    right = text.unit == np.tile(heard, 2)
    assert right.mean() == pytest.approx(table["real", "word_accuracy"])
    assert abs(text.probability.mean() - right.mean()) < 0.1


def test_without_a_signal_text_beats_no_control(toy, tmp_path):
    table = simulated_run(tmp_path, toy, snr=0, listeners=1).table
    tests = table[table.metric.str.startswith("p_word")]
    assert set(tests.condition) == {"real", *CONTROLS}
    assert tests.value[tests.condition == "real"].min() > 0.01
    assert tests.value.min() > 0.01 / len(tests)  # the random draw differs with the BLAS build


def test_a_saved_model_decodes_unlabelled_recordings_on_any_cap(results):
    decoder = neurolit.load_decoder(results.folder / "models/pooled")
    trial = neurolit.open_study(results.folder / "study").presentations[-1].trial
    own = results.text[results.text.subject == trial.subject]
    given = neurolit.decode(decoder, trial, overrides={"times": "given"}).table
    assert (given.unit.to_numpy() == own.unit.to_numpy()).mean() > 0.95
    assert np.median(abs(given.probability.to_numpy() - own.probability.to_numpy())) < 0.01

    raw = mne.io.read_raw(trial.recording, preload=True)
    raw.rename_channels({name: f"other {name}" for name in raw.ch_names[:64]})
    bare = replace(trial, recording=raw, subject="new", words=None, audio=None, stimulus="")
    table = neurolit.decode(decoder, bare, identity="new").table
    gaps = np.abs(own.onset.to_numpy()[:, None] - table.onset.to_numpy()).min(axis=1)
    assert np.median(gaps) < 0.05 and table.probability.between(0, 1).all()


def test_an_adapted_model_still_reads_words(results):
    study = neurolit.open_study(results.folder / "study")
    trials = [replace(each.trial, subject="new") for each in study.presentations[-5:]]
    source = neurolit.load_decoder(results.folder / "models/pooled")
    adapted = neurolit.adapt(source, trials[:3], identity="new")
    said = neurolit.decode(adapted, trials[-1], overrides={"times": "given"}).table
    heard = pd.read_csv(results.folder / "study/stimuli/story05.tsv", sep="\t").word
    assert (said.unit == heard).mean() > 0.5


@pytest.mark.parametrize(("recipe", "times"), [("text", "given"), ("fusion", "predicted")])
def test_the_test_transcript_does_not_reach_the_decoder(small_study, toy, tmp_path, recipe, times):
    trials = pd.read_csv(small_study.parent / "trials.csv", dtype=str).query("subject == '01'")
    splits = {"story01": "train", "story02": "validation", "story03": "test"}
    trials = trials.assign(split=trials.stimulus.map(splits), stimulus_stop=30).drop(
        columns="audio"
    )
    words = pd.read_csv(small_study.parent / "stimuli/story03.tsv", sep="\t")
    changed = words.assign(word=np.resize(["zebra", "river", "baobab"], len(words)))
    settings = QUICK | toy | {"times": times} | (SMALL_FUSION if recipe == "fusion" else {})
    texts = []
    for name, table in (("heard", words), ("changed", changed[:: 1 if times == "given" else 2])):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        trials.loc[trials.split == "test", "words"] = str(tmp_path / f"{name}.csv")
        trials.to_csv(path := tmp_path / f"{name}_trials.csv", index=False)
        options = {"root": small_study.parent, "overrides": settings, "reports": False}
        texts.append(neurolit.run(path, recipe, "pooled", out=tmp_path / name, **options).text)
    assert len(texts[0]) > 40 and texts[0].equals(texts[1])
