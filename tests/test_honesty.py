"""Where there is nothing to decode, nothing is decoded."""

import mne
import numpy as np
import pandas as pd
import pytest
from false_alarms import made_up_study, p_values_of_noise, run_briefly

import neurolit
from neurolit.evaluation.aggregation import group_retrieval, score_rows
from neurolit.evaluation.metrics import chance_interval

RATE = 100
CAP = mne.channels.make_standard_montage("biosemi16").ch_names


def drifting(rng, *shape):
    walk = rng.normal(size=shape).cumsum(axis=0)
    return rng.normal(size=shape) + 5 * walk / walk.std(axis=0)


def noise_study(stimuli, seconds):
    """Speech and signals both drift, and every recording shares the amplifier's warm-up."""
    rng, length = np.random.default_rng(0), seconds * RATE
    speech = [drifting(rng, length, 3) for _ in range(stimuli)]
    warm_up = np.outer(np.linspace(0, 20, length + RATE) ** 0.5, rng.normal(size=len(CAP)))
    trials = []
    for subject in "ABC":
        for number, features in enumerate(speech):
            signal = drifting(rng, length + RATE, len(CAP)) + warm_up
            raw = mne.io.RawArray(signal.T, mne.create_info(CAP, RATE, "eeg"), verbose="ERROR")
            trials.append(
                neurolit.Trial(subject, raw, f"s{number}", features=features, features_rate=RATE)
            )
    return neurolit.Study.from_trials(trials, montage="biosemi16")


@pytest.mark.parametrize("recipe", ["default", "cca", "ridge"])
@pytest.mark.parametrize(("stimuli", "seconds"), [(1, 300), (4, 80)], ids=["one story", "four"])
def test_noise_with_drifts_is_at_chance_under_every_protocol(tmp_path, recipe, stimuli, seconds):
    study = noise_study(stimuli, seconds)
    keep_drifts = {"highpass": 0, "noise_draws": 1, "max_epochs": 8}
    for protocol in ("within", "pooled", "transfer"):
        results = neurolit.run(
            study, recipe, protocol, out=tmp_path, overrides=keep_drifts, reports=False
        )
    assert len(results.groups) == 4
    for name, outcomes in results.groups.items():
        scores = group_retrieval(outcomes)
        for metric in ("top10", "rank_accuracy"):
            low, high = chance_interval(scores["null"][metric])
            assert low <= scores["values"]["real"][metric] <= high, name


def test_the_test_speech_fits_nothing(small_study, tmp_path):
    """Swapping the test story's sound for another changes no weight of any model."""
    table = pd.read_csv(small_study.parent / "trials.csv", dtype=str).drop(columns="words")
    other = neurolit.simulate(tmp_path / "other", listeners=1, stories=1, minutes=0.6, seed=5)
    weights = []
    for name, sound in (
        ("own", "stimuli/story03.wav"),
        ("swapped", other.parent / "stimuli/story01.wav"),
    ):
        table.loc[table.stimulus == "story03", "audio"] = str(sound)
        table.to_csv(path := tmp_path / f"{name}.csv", index=False)
        options = {"root": small_study.parent, "overrides": {"max_epochs": 2}, "reports": False}
        folder = neurolit.run(path, subjects="01", out=tmp_path / name, **options).folder
        weights.append(
            [each.read_bytes() for each in sorted(folder.glob("models/*/*.safetensors"))]
        )
    assert len(weights[0]) == 2 and weights[0] == weights[1]


def p_of(table):
    return table[table.metric.isin(["p_top1", "p_rank_accuracy"])].value.to_numpy()


def test_more_listeners_and_more_speech_lower_p():
    results = run_briefly(made_up_study(0, [14], listeners=11, gain=2))
    assert results.group.query("condition == 'real' and metric == 'top1'").value.item() > 0.9
    eleven, three = (p_of(pd.DataFrame(score_rows(results.outcomes[:n]))) for n in (11, 3))
    assert (eleven > 0).all() and (eleven < three).all() and (eleven < 0.01).all()
    longer = p_of(run_briefly(made_up_study(0, [14] * 3, gain=2)).group)
    assert (longer < three / 10).all()


def test_an_onset_response_scores_but_is_not_significant():
    group = run_briefly(made_up_study(0, [5] * 20, "an onset response")).group
    assert group.query("condition == 'real' and metric == 'rank_accuracy'").value.item() > 0.6
    assert (p_of(group) > 0.05).all()


@pytest.mark.slow
def test_noise_is_seldom_significant():
    assert (pd.concat(p_values_of_noise(32)).value <= 0.05).mean() <= 0.05


def test_short_sentences_are_used_or_counted():
    study = made_up_study(0, [2, 2, 6] * 6, gain=0.6)
    results = run_briefly(study)
    assert set(results.table.window) == {2} and set(results.table.pool) == {6 * (1 + 1 + 5)}
    assert results.ranks.stimulus.nunique() == 18 and (p_of(results.table) < 0.001).all()
    assert "shortened from 3 s to 2 s" in results.experiment["notes"][-1]

    summary = neurolit.check(study, overrides={"window": 3})
    assert summary.splits["trials too short"].tolist() == [0, 0, 3 * 12]
    for said in (summary.findings["Windows"], run_briefly(study, window=3).experiment["notes"]):
        assert any(note.startswith("36 of 63 trials (72.0 s) are too short") for note in said)


def test_short_sentences_of_noise_are_at_chance():
    """Each has a length of its own, which padding would give away."""
    real = run_briefly(made_up_study(1, [1, 2, 3] * 12)).group.query("condition == 'real'")
    assert abs(real.set_index("metric").value["rank_accuracy"] - 0.5) < 0.06
