"""One model trains on simulated studies with different caps, and decodes on a cap that it never saw."""

from dataclasses import replace

import mne
import numpy as np
import pandas as pd
import pytest
from example_data import planted_study

import neurolit

SMALL = {"target": "features", "ica": False, "rate": 20, "lowpass": 8, "width": 8, "depth": 1}
SMALL |= {"spatial_width": 16, "batch_size": 16, "learning_rate": 0.01, "max_epochs": 6}
SMALL |= {"epoch": "windows", "noise_draws": 10, "score": "pearson-time"}


def write_study(folder, cap, stories, splits, seed):
    """Two listeners whose left and right follow each story with opposite signs."""
    folder.mkdir()
    rng, rows = np.random.default_rng(seed), []
    montage = mne.channels.make_standard_montage(cap)
    left_right = np.array([place[0] for place in montage.get_positions()["ch_pos"].values()])
    for number, ((story, seconds), split) in enumerate(zip(stories, splits, strict=True)):
        speech = np.convolve(np.random.default_rng(story).normal(size=50 * seconds), np.hanning(9))
        np.save(folder / f"{number}.npy", speech)
        for subject in ("01", "02"):
            data = rng.normal(size=(len(left_right), len(speech) + 50))
            data[:, 8 : 8 + len(speech)] += 3 * np.outer(left_right, speech)
            raw = mne.io.RawArray(data, mne.create_info(montage.ch_names, 50, "eeg"), verbose=False)
            raw.save(folder / (file := f"{subject}_{number}_raw.fif"), verbose=False)
            rows.append((subject, file, f"story{number}", f"{number}.npy", 50, split))
    columns = ["subject", "recording", "stimulus", "features", "features_rate", "split"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "trials.csv", index=False)
    (folder / "manifest.toml").write_text(f'trials = "trials.csv"\nmontage = "{cap}"')
    return folder / "manifest.toml"


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    """All use the same ids and names. Story 2 trains in `north`, and is all that `new` tests."""
    folder = tmp_path_factory.mktemp("labs")
    return [
        write_study(folder / "north", "biosemi16", [(1, 40), (2, 45), (3, 30)], [""] * 3, 0),
        write_study(folder / "south", "biosemi32", [(4, 40), (5, 36)], ["train", "test"], 1),
        write_study(folder / "new", "GSN-HydroCel-32", [(2, 45)], ["test"], 2),
    ]


@pytest.fixture(scope="module")
def results(manifests, tmp_path_factory):
    out = tmp_path_factory.mktemp("joined")
    return neurolit.run(manifests, protocol="pooled", out=out, reports=False)


@pytest.mark.parametrize("recipe", ["default", "cpsd"])
def test_a_listener_on_an_unseen_cap_is_decoded(manifests, results, tmp_path, recipe):
    if recipe == "cpsd":
        options = {"overrides": SMALL, "reports": False}
        results = neurolit.run(manifests, recipe, "zero-shot", "new/01", tmp_path, **options)
    accuracy = results.table.query("metric == 'rank_accuracy' and dataset == 'new'")
    means = accuracy.groupby("condition").value.mean()
    assert means["real"] > 0.9 and abs(means["noise"] - 0.5) < 0.15
    (model,) = (results.folder / "models").iterdir()
    everyone = ["north/01", "north/02", "south/01", "south/02"]
    strangers = everyone[1::2]  # the other studies' 01 may be the same person
    trained = neurolit.load_model(model).blueprint.listeners
    assert trained == (strangers if recipe == "cpsd" else everyone)


def test_each_listener_keeps_their_own_study_and_pool(results):
    table = pd.read_csv(results.folder / "results.csv", dtype={"subject": str})
    pools = {"new": 29, "north": 19, "south": 23}
    assert set(zip(table.dataset, table.subject, table.pool, strict=True)) == {
        (name, subject, pool) for name, pool in pools.items() for subject in ("01", "02")
    }
    assert set(zip(results.group.dataset, results.group.pool, strict=True)) == set(pools.items())


def test_what_one_study_tests_no_other_trains_on(results):
    parts = pd.DataFrame(results.experiment["parts"])
    assert set(parts[parts.split != "test"].stimulus) == {"north/story0", "south/story0"}
    assert "new/story0 is the same speech as north/story1" in " ".join(results.experiment["notes"])


def test_a_template_takes_a_list_of_manifests(manifests, results):
    from neurolit import open_report

    given = {"manifest": list(map(str, manifests)), "subject": "new/02", "protocol": "pooled"}
    given |= {"recipe": results.folder / "recipe.toml", "out": results.folder, "root": ""}
    assert "Listener new/02" in open_report("listener", given, []).section("heading").data


def test_targets_that_cannot_be_combined_are_refused(tmp_path):
    def changed(language="en", **cells):
        trials = [replace(each.trial, **cells) for each in planted_study(seed=1).presentations[2:]]
        return neurolit.Study.from_trials(trials, name="b", montage="biosemi64", language=language)

    wide = np.random.default_rng(0).normal(size=(6000, 3))
    with pytest.raises(
        neurolit.InputError, match="features have 3 columns, but those of 'planted/"
    ):
        neurolit.run([planted_study(), changed(features=wide)], "ridge", out=tmp_path)

    def spoken(study, language):
        onsets = np.arange(55.0)
        trials = [
            replace(
                each.trial,
                words=neurolit.Transcript([language + each.trial.split] * 55, onsets, onsets + 0.5),
            )
            for each in study.presentations
        ]
        return neurolit.Study.from_trials(
            trials, name=language, montage="biosemi64", language=language
        )

    both = [spoken(planted_study(), "en"), spoken(planted_study(seed=1), "de")]
    with pytest.raises(
        neurolit.InputError, match="needs one language, but en is in en, de is in de"
    ):
        neurolit.run(both, "fusion", out=tmp_path)
