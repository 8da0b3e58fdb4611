"""A saved model, away from its study: `adapt` and `decode`. Listeners are simulated unless named."""

import shutil
from dataclasses import replace
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
import torch
from example_data import planted_study

import neurolit
from neurolit.cli.main import main
from neurolit.features.toy_model import write_toy_model

STUDY = Path(__file__).parent / "released/0.1.0/study"  # six electrodes; 02 and 01 hear 3 stories
QUICK = {"window": 1, "max_epochs": 3, "noise_draws": 1, "precision": "float32"}
NETWORK = QUICK | {"rate": 32, "ica": False, "width": 8, "depth": 1, "spatial_width": 8}
NETWORK |= {"pesa_blocks": 1, "learning_rate": 0.01}
LABELS = ["stimulus", "words", "features", "features_rate", "split"]
TRIALS = pd.read_csv(STUDY / "trials.csv", dtype=str)
TEST = TRIALS[TRIALS.split == "test"]
mne.set_log_level("ERROR")


def table(path, rows):
    rows.to_csv(path, index=False)
    return path


def decode(model, rows, tmp_path, candidates=TEST, **options):
    heard = None if candidates is None else table(tmp_path / "speech.csv", candidates[LABELS])
    manifest = table(tmp_path / "rows.csv", rows)
    return neurolit.decode(model, manifest, candidates=heard, **{"root": STUDY, "top": 0} | options)


def true_ranks(matches, subject):
    return matches.query("subject == @subject and onset == stimulus_onset")["rank"].tolist()


def weights(decoder):
    return torch.cat([each.flatten().float() for each in decoder.model.state_dict().values()])


@pytest.fixture(scope="module", params=["default", "cpsd", "ridge"])
def results(request, tmp_path_factory):
    settings = NETWORK if request.param == "cpsd" else QUICK
    options = {"out": tmp_path_factory.mktemp("run"), "overrides": settings, "reports": False}
    neurolit.run(STUDY, request.param, "transfer", "01", **options)
    return neurolit.run(STUDY, request.param, "pooled", **options)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    out = tmp_path_factory.mktemp("network")
    neurolit.run(STUDY, "cpsd", "pooled", "01", out, overrides=NETWORK, reports=False)
    return out / "models/pooled"


def test_decoding_without_labels_gives_the_ranks_of_the_run(results, tmp_path):
    models = {"zero-shot": "without-01", "transfer": "transfer-01", "pooled": "pooled"}
    for (protocol, subject), expected in results.ranks.groupby(["protocol", "subject"]):
        model = results.folder / "models" / models[protocol]
        matches = decode(model, TEST.drop(columns=LABELS), tmp_path).table
        assert true_ranks(matches, subject) == expected["rank"].tolist()


def test_adapting_gives_the_model_of_the_run_and_ignores_test_rows(results, tmp_path):
    own, source = TRIALS[TRIALS.subject == "01"], results.folder / "models/without-01"
    expected = weights(neurolit.load_decoder(results.folder / "models/transfer-01"))
    for rows, held_out in [(own, "test"), (own[own.split != "test"], "validation")]:
        adapted = neurolit.adapt(source, table(tmp_path / "own.csv", rows), root=STUDY)
        assert torch.allclose(weights(adapted), expected, atol=1e-5)
        assert adapted.gain.held_out[0].startswith(held_out)

    matches = decode(adapted, TEST.drop(columns=LABELS), tmp_path, subjects="01").table
    assert (
        true_ranks(matches, "01") == results.ranks.query("protocol == 'transfer'")["rank"].tolist()
    )


def test_labels_change_nothing(network, tmp_path):
    wrong = TEST.assign(stimulus="other", features="absent.npy", split="?", features_rate="x")
    first, second = (decode(network, each, tmp_path).table for each in (TEST, wrong))
    pd.testing.assert_frame_equal(first, second)


def test_a_namesake_in_another_study_is_a_new_listener(network, tmp_path):
    raw = mne.io.read_raw(STUDY / "01_story03_raw.fif", preload=True).apply_function(
        lambda x: x[::-1]  # no copy of a recording that the model knows
    )
    candidates = table(tmp_path / "speech.csv", TEST[LABELS])

    def scores(subject, study, **options):
        trials = neurolit.Study.from_trials([trial(subject)], name=study)
        return neurolit.decode(
            network, trials, candidates=candidates, root=STUDY, **options
        ).table.score

    def trial(subject):
        return neurolit.Trial(
            subject, raw, "x", "start", features=np.arange(500.0), features_rate=50
        )

    stranger, known = scores("99", "released"), scores("01", "released")
    assert not np.allclose(stranger, known)
    assert scores("01", "elsewhere").equals(stranger)
    assert scores("01", "elsewhere", identity="id").equals(known)
    assert scores("01", "released", identity="new").equals(stranger)


def test_other_caps(results, tmp_path):
    raw = mne.io.read_raw(STUDY / "01_story03_raw.fif", preload=True)
    model, heard = results.folder / "models/pooled", table(tmp_path / "speech.csv", TEST[LABELS])

    def scores(recording):
        trial = neurolit.Trial("new", recording, onset="start")
        return neurolit.decode(model, trial, candidates=heard, root=STUDY).table.score

    assert np.isfinite(scores(raw.copy().drop_channels(["Fz"]))).all()
    renamed = raw.copy().rename_channels(lambda name: f"E{raw.ch_names.index(name)}")
    if results.table.recipe[0] == "ridge":
        with pytest.raises(neurolit.InputError, match="0 of the 6 sensors"):
            scores(renamed)
    else:
        assert np.allclose(scores(renamed), scores(raw), atol=0.01 * scores(raw).std())
    with pytest.raises(
        neurolit.InputError, match=r"has MEG magnetometers, and the model was .* EEG"
    ):
        scores(raw.set_channel_types(dict.fromkeys(raw.ch_names, "mag"), on_unit_change="ignore"))


def test_the_commands(network, tmp_path, capsys):
    new = TRIALS[TRIALS.subject == "02"].assign(subject="=new")
    own, out = table(tmp_path / "own.csv", new.drop(columns="split")), tmp_path / "model"
    adapt = ["adapt", str(network), str(own), "--root", str(STUDY), "--out", str(out)]
    assert main(adapt) == 0 and "before" in capsys.readouterr().out
    (out / "notes.txt").write_text("mine")
    assert main(adapt) == 1 and "--overwrite" in capsys.readouterr().err
    assert main([*adapt, "--overwrite", "--set", "max_epochs=1"]) == 0
    assert (out / "notes.txt").exists() and neurolit.load_decoder(out).origin.adapted

    rows = table(tmp_path / "rows.csv", new.drop(columns=LABELS))
    command = ["decode", str(out), str(rows), "--root", str(STUDY), "--out", str(tmp_path / "out")]
    assert main(command) == 1 and "--candidates" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    assert main([*command, "--candidates", str(own), "--top", "2"]) == 0
    matches = pd.read_csv(tmp_path / "out/matches.csv")
    assert set(matches["rank"]) == {1, 2} and set(matches.subject) == {"'=new"}

    np.save(tmp_path / "wide.npy", np.random.default_rng(0).normal(size=(900, 2)))
    wide = table(tmp_path / "wide.csv", TEST[LABELS].assign(features=tmp_path / "wide.npy"))
    assert main([*command, "--overwrite", "--candidates", str(wide)]) == 1
    assert "have 2 columns, and the model's had 1" in capsys.readouterr().err


@pytest.fixture(scope="module")
def word_run(tmp_path_factory):
    """A run whose study, word vectors and cache are then deleted, and its model elsewhere."""
    home, spoken = tmp_path_factory.mktemp("words"), pd.read_csv(STUDY / "story01.tsv", sep="\t")
    study = shutil.copytree(STUDY, home / "study")
    settings = NETWORK | {"encoder": "brainmagic", "target": "concat", "projection": 8}
    settings |= {
        "language_model": str(write_toy_model(tmp_path_factory.mktemp("toy"), spoken.word))
    }
    settings |= {"word_vectors": str(study / "vectors.txt"), "language_layer": 1, "tsss": False}
    settings |= {"beam_width": 2, "bertscore_model": "", "times": "predicted", "spatial": "pesa"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEUROLIT_CACHE_DIR", str(home / "cache"))
        results = neurolit.run(
            study, "fusion", "transfer", "01", home, overrides=settings, reports=False
        )
    moved = shutil.copytree(home / "models", tmp_path_factory.mktemp("moved") / "models")
    shutil.rmtree(home)
    for path in moved.rglob("*.*"):
        assert path.suffix in (".json", ".safetensors") and bytes(home) not in path.read_bytes()
    return results, moved


def test_a_word_model_decodes_alone_what_its_run_decoded(word_run, tmp_path):
    results, models = word_run
    stop = results.experiment["parts"][-1]["stop"]
    rows = TEST[TEST.subject == "01"].drop(columns=LABELS).assign(stimulus_stop=stop)
    own = table(tmp_path / "own.csv", TRIALS[TRIALS.subject == "01"])
    neurolit.adapt(models / "without-01", own, tmp_path / "adapted", root=STUDY)
    for protocol, model in [
        ("zero-shot", models / "without-01"),
        ("transfer", models / "transfer-01"),
        ("transfer", tmp_path / "adapted"),
    ]:
        expected = results.text[results.text.protocol == protocol]
        text = decode(model, rows, tmp_path, None).table
        assert text.unit.tolist() == expected.unit.tolist() and len(text) > 20
        assert np.allclose(text.onset, expected.onset, atol=0.001)
        ranks = results.ranks[results.ranks.protocol == protocol]["rank"]
        assert np.allclose(true_ranks(decode(model, rows, tmp_path).table, "01"), ranks, atol=1)


@pytest.mark.parametrize("recipe", ["fusion", "text"])
def test_fit_and_score_give_the_table_of_a_pooled_run_on_words(word_run, tmp_path, recipe):
    trained = neurolit.load_decoder(word_run[1] / "transfer-01").recipe
    settings = {"language_model": trained.target.language_model, "language_layer": 1}
    if recipe == "fusion":
        settings["word_vectors"] = str(STUDY / "vectors.txt")
        settings |= NETWORK | {
            "encoder": "compact",
            "target": "w2v",
            "beam_width": 1,
            "tsss": False,
        }
    settings |= {"window": 1, "noise_draws": 1, "precision": "float32", "bertscore_model": ""}
    results = neurolit.run(STUDY, recipe, "pooled", out=tmp_path, overrides=settings, reports=False)
    decoder = neurolit.fit(STUDY, recipe, overrides=settings)
    columns = ["subject", "condition", "metric", "value"]
    pd.testing.assert_frame_equal(decoder.score(STUDY).table[columns], results.table[columns])
    assert "timing-only" in set(results.table.condition)
    assert decoder.embed(STUDY / "story03.tsv").values.any()


def test_given_times_are_read_only_when_asked_for(word_run, tmp_path):
    model, rows = word_run[1] / "transfer-01", TEST[TEST.subject == "01"]
    spoken = pd.read_csv(STUDY / "story03.tsv", sep="\t")
    text = decode(model, rows, tmp_path, None, overrides={"times": "given"}).table
    assert np.allclose(text.onset, spoken.onset)
    assert decode(model, rows.assign(words="absent.tsv"), tmp_path, None).kind == "text"


def test_text_on_another_cap_needs_adapting(word_run):
    decoder, trials = neurolit.load_decoder(word_run[1] / "without-01"), []
    for presentation in neurolit.open_study(STUDY).presentations[:2]:
        raw = mne.io.read_raw(presentation.trial.recording).rename_channels("other {}".format)
        trials.append(replace(presentation.trial, recording=raw, split=""))
    with pytest.raises(neurolit.InputError, match="until the model is adapted to this cap"):
        decoder.decode(trials[0])
    assert len(decoder.adapt(trials).decode(trials[0]).table) > 20


@pytest.mark.slow
def test_a_real_listener_is_added(real_data, tmp_path):
    study = neurolit.open_study(real_data / "etard2019")
    trials = [each.trial for each in study.presentations if each.trial.subject in ("YH02", "YH03")]
    pair = neurolit.Study.from_trials(trials, **study.facts.model_dump())
    neurolit.run(pair, "default", "pooled", "YH02", tmp_path, reports=False)
    adapted = neurolit.adapt(tmp_path / "models/pooled", study, subject="YH06")
    after = adapted.gain.query("model == 'after' and condition == 'real'").set_index("metric").value
    assert adapted.gain.held_out[0] == "test" and after["p_rank_accuracy"] < 0.05


def test_a_model_of_two_studies_tells_their_namesakes_apart(tmp_path):
    studies = [planted_study(name, seconds=40, seed=seed) for seed, name in enumerate("ab")]
    results = neurolit.run(studies, protocol="pooled", subjects="b/01", out=tmp_path, reports=False)
    model, heard = tmp_path / "models/pooled", studies[1].presentations[-1].trial
    decoded = neurolit.decode(model, studies[1], candidates=heard, subjects="01", top=0)
    assert "01 is the model's listener b/01" in decoded.notes[0]
    assert true_ranks(decoded.table.query("trial == 2"), "01") == results.ranks["rank"].tolist()

    adapted = neurolit.adapt(model, studies[1], subject="01")
    assert adapted.decode(studies[0], candidates=heard).notes[1].startswith("02 is a new listener")
    assert adapted.gain.query("model == 'after' and metric == 'rank_accuracy'").value.iloc[0] > 0.8
