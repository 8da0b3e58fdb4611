"""Inputs that break tools in this field, from the files to the windows and to `check`."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace
from datetime import date

import mne
import numpy as np
import pytest
import soundfile
from openpyxl import Workbook
from scipy.io import savemat

from neurolit.bench.bench_preprocess import simulate_raw
from neurolit.core.errors import InputError
from neurolit.core.recipes import Recipe, load_recipe
from neurolit.core.sections import Preprocessing
from neurolit.data.blinks import band_pass
from neurolit.data.layout import Layout
from neurolit.data.manifest import Trial
from neurolit.data.manifest_files import read_manifest
from neurolit.data.preprocessing import preprocess
from neurolit.data.splits import Part
from neurolit.data.study import Study
from neurolit.data.windows import cut_windows
from neurolit.datasets.opening import open_study
from neurolit.experiments.check import check
from neurolit.features.targets import target_of
from neurolit.readers.recordings import Recording
from neurolit.readers.transcripts import Transcript
from neurolit.simulation.listeners import meg_helmet

NAMES = mne.channels.make_standard_montage("biosemi16").ch_names
RECIPE = Recipe(preprocessing=Preprocessing(rate=100, delay=0, reference="recorded"))
STORY = {"features": np.random.default_rng(1).normal(size=6000), "features_rate": 100}
mne.set_log_level("ERROR")


def recorded(seconds=70, seed=0, first_samp=0, spike=None):
    data = np.random.default_rng(seed).normal(0, 1e-5, (16, seconds * 200))
    if spike:
        data[:, round(spike * 200)] = 2e-4
    return mne.io.RawArray(data, mne.create_info(NAMES, 200.0, "eeg"), first_samp)


def study_of(*trials, **facts):
    return Study.from_trials(trials, montage="biosemi16", **facts)


def passages(study):
    return cut_windows(Layout(study, RECIPE, [Part("story", 0, 60, "test")]), []).passages


def loudest_second(passage):
    samples = passage.samples(passage.frames)
    return passage.frames[passage.signal.values[samples].astype(float).sum(axis=1).argmax()] / 100


@pytest.mark.parametrize("measured", [None, 1_000_000_000])
def test_a_spike_and_its_word_meet_in_a_cropped_fif(tmp_path, measured):
    raw = recorded(first_samp=12_345, spike=27.5).set_meas_date(measured)
    raw.set_annotations(mne.Annotations(7.5, 0, "begin")).crop(2.25).save(tmp_path / "a_raw.fif")
    words = Transcript(("spike", "end"), np.array([20.0, 59.0]), np.array([20.3, 60.0]))
    study = study_of(Trial("01", tmp_path / "a_raw.fif", "story", "begin", words=words))
    assert loudest_second(passages(study)[0]) == words.onsets[0]


def test_drift_between_start_and_end_markers_is_reported_and_can_be_corrected():
    raw = recorded(spike=5 + 50 * 1.005)
    raw.set_annotations(mne.Annotations([5, 65.3], 0, ["begin", "end"]))
    assert "set drift_ppm to 5000" in str(
        check(study_of(Trial("01", raw, "story", "begin", **STORY)))
    )
    corrected = study_of(Trial("01", raw, "story", "begin", drift_ppm=5000, **STORY))
    assert loudest_second(passages(corrected)[0]) == 50 and not corrected.notes


@pytest.mark.parametrize(("onset", "frames"), [(-4, range(400, 6000)), (30, range(4000))])
def test_what_was_not_recorded_is_cropped_with_a_note(onset, frames):
    study = study_of(Trial("01", recorded(), "story", onset, **STORY))
    assert passages(study)[0].frames == frames and "cropped" in study.notes[0]


def test_a_paused_recording_is_cropped_at_the_pause():
    study = study_of(
        Trial("01", mne.concatenate_raws([recorded(40), recorded()]), "story", **STORY)
    )
    assert study.presentations[0].stop == 40


def target_for(study, name):
    recipe = load_recipe("ridge", {"target": name, "rate": 100})
    return (
        target_of(recipe.target)
        .compute(Layout(study, recipe, [Part("story", 0, 5, "test")]))
        .targets[0]
    )


@pytest.mark.parametrize("width", [3, 768])
def test_features_stored_time_last_give_the_same_target(tmp_path, width):
    values = np.random.default_rng(0).normal(size=(2000, width))
    np.save(tmp_path / "f.npy", values.T)
    for features in (values.T, tmp_path / "f.npy"):
        study = study_of(Trial("01", recorded(22), "story", features=features, features_rate=100))
        assert study.presentations[0].stop == 20
        assert np.allclose(target_for(study, "features"), values[:500], atol=1e-5)


def test_features_that_fit_either_way_are_refused_until_their_length_is_given():
    values = np.random.default_rng(0).normal(size=(600, 768))
    trial = Trial("01", recorded(), "story", features=values, features_rate=100)
    with pytest.raises(InputError, match=r"trial 1: .*\(600, 768\).*stimulus_stop to 6.00 or 7.68"):
        study_of(trial)
    assert study_of(replace(trial, stimulus_stop=6)).stimuli["story"].width == 768
    assert study_of(replace(trial, stimulus_stop=7.68)).stimuli["story"].width == 600


def test_a_workbook_names_a_channel_and_a_sync_track_needs_none(tmp_path):
    rng, time = np.random.default_rng(0), np.arange(6 * 8000) / 8000
    speech, other = rng.uniform(0, 0.4, (2, 30)).repeat(1600, axis=1) ** 2 * np.sin(3000 * time)
    recorded(7).save(tmp_path / "a_raw.fif")
    sounds = {"mono": speech, "sync": np.c_[time % 1 < 0.05, speech], "two": np.c_[other, speech]}
    for name, samples in sounds.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 8000)

    def heard(audio):
        book = Workbook()
        book.active.append(["subject", "recording", "stimulus", "onset", "audio"])
        book.active.append([1, "a_raw.fif", "story", 0.5, audio])
        book.save(tmp_path / "trials.xlsx")
        return open_study(tmp_path / "trials.xlsx")

    mono, sync, right = map(heard, ("mono.wav", "sync.wav", "two.wav:right"))
    assert (mono.listeners, mono.presentations[0].origin) == (["1"], 0.5)
    assert "channel 2" in sync.notes[0]
    for study in (sync, right):
        assert np.array_equal(target_for(study, "envelope"), target_for(mono, "envelope"))
    with pytest.raises(InputError, match=r"row 2: .*different sounds.*two.wav:2"):
        heard("two.wav")


def test_a_cnd_folder_passes_check(tmp_path):
    rng, folder = np.random.default_rng(0), tmp_path / "pilot/dataCND"
    folder.mkdir(parents=True)
    envelopes, eeg = np.empty((2, 1, 4), object)
    for k in range(4):
        envelopes[0, k], eeg[0, k] = rng.random((1920, 1)), rng.normal(0, 10, (1984, 16))
    savemat(folder / "dataStim.mat", {"stim": {"data": envelopes, "fs": 64}})
    savemat(folder / "dataSub7.mat", {"eeg": {"data": eeg, "fs": 64, "paddingStartSample": 64}})
    with pytest.raises(InputError, match='base = "cnd" and a montage'):
        check(folder)
    (folder.parent / "manifest.toml").write_text('base = "cnd"\nmontage = "biosemi16"')
    study = pickle.loads(pickle.dumps(check(folder.parent).study))  # as a cluster job gets it
    assert (study.name, study.listeners, len(study.stimuli)) == ("pilot", ["7"], 4)
    assert {(each.origin, each.stop) for each in study.presentations} == {(1, 30)}
    assert np.allclose(
        study.presentations[2].recording.open().get_data().T * 1e6, eeg[0, 2], atol=1e-4
    )


def test_check_counts_untimed_words(tmp_path):
    rows = [f"{word},{word},{n / 2},{n / 2 + 0.3}" for n, word in enumerate(["the", "rose"] * 200)]
    (tmp_path / "align.csv").write_text("\n".join(["1990,,,", *rows]))
    study = study_of(Trial("01", recorded(200), "story", words=tmp_path / "align.csv"))
    assert "400 words" in (said := str(check(study))) and "1 untimed" in said


@pytest.mark.parametrize(
    ("events", "onset"),
    [
        ("\ufeffonset\tduration\ttrial_type\n2.5\t0\tbegin\n", "begin"),
        ("trial_type\tduration\tonset\nbegin\tn/a\t2.5\n", "begin"),
        ("onset\tduration\ttrial_type\tvalue\n2.5\t0\tn/a\t7\n", "trigger:7"),
        ("onset\tduration\ttrial_type\n", None),
    ],
)
def test_bids_events_are_read_by_name(tmp_path, events, onset):
    path = tmp_path / "sub-01/eeg/sub-01_task-a_eeg.vhdr"
    path.parent.mkdir(parents=True)
    mne.export.export_raw(path, recorded(5))
    path.with_name("sub-01_task-a_events.tsv").write_text(events, encoding="utf-8")
    if onset:
        assert Recording(path).seconds(onset) == 2.5
    else:
        with pytest.raises(InputError, match="unknown annotation 'begin'"):
            Recording(path).seconds("begin")


def test_a_spreadsheets_table_reads_as_the_clean_one(tmp_path):
    lines = [
        "Pilot study;;;",
        "",
        " SUBJECT ;Recording;Stimulus;Onset",
        r"01;eeg\a.fif;小王子;1,5",
        ";;;",
    ]
    (tmp_path / "trials.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    (trial,) = read_manifest(tmp_path / "trials.csv").trials
    assert (trial.subject, trial.stimulus, trial.onset) == ("01", "小王子", 1.5)
    assert trial.recording == tmp_path / "eeg/a.fif"
    (tmp_path / "trials.csv").write_text("\n".join(lines), encoding="gbk")
    with pytest.raises(InputError, match="GBK"):
        read_manifest(tmp_path / "trials.csv")


def test_unplaced_sensors_and_copies_of_the_sound_are_named_and_never_input():
    raw = recorded().set_montage("biosemi16").rename_channels({"Oz": "Audio"})
    raw.info["chs"][0]["loc"][:3], raw.info["chs"][1]["loc"][:3] = np.nan, 0
    study = study_of(Trial("01", raw, "story", **STORY))
    assert not {"FP1", "FP2", "AUDIO"} & set(passages(study)[0].signal.sensors.names)
    assert "(no position): Fp1, Fp2" in str(check(study)) and "Audio" in str(check(study))


def test_channels_are_matched_by_name_between_recordings():
    first = recorded()
    second = first.copy().reorder_channels(NAMES[:1:-1]).rename_channels(str.upper)
    second.info["bads"] = ["CZ"]
    whole, part = (
        passages(study_of(Trial("01", raw, "story", **STORY)))[0].signal for raw in (first, second)
    )
    columns = [whole.sensors.names.index(name) for name in part.sensors.names]
    assert len(columns) == 13 and np.allclose(whole.values[:, columns], part.values, atol=0.01)
    assert np.array_equal(whole.sensors.positions[columns], part.sensors.positions)


def test_flat_nan_and_huge_channels_give_a_finite_right_result():
    clean = recorded()
    data = clean.get_data() * 1e6
    data[0], data[1, 4000:4100], data[2] = 7, np.nan, np.nan
    study = study_of(Trial("01", mne.io.RawArray(data, clean.info), "story", **STORY))
    assert "implausible" in str(check(study))
    signal, right = (
        passages(study)[0].signal,
        passages(study_of(Trial("01", clean, "story", **STORY)))[0].signal,
    )
    assert signal.bad_spans == [[20, 20.5]] and "Fp1, F4" in " ".join(signal.record["notes"])
    assert np.isfinite(signal.values).all()
    assert np.allclose(signal.values[:, 1:], right.values[:, 3:], atol=0.1)


def test_check_refuses_a_flat_recording():
    with pytest.raises(InputError, match="flat"):
        check(study_of(Trial("01", recorded().apply_function(lambda x: 0 * x), "story", **STORY)))


@pytest.mark.parametrize("column", ["recording", "audio", "words", "features"])
def test_files_that_are_not_downloaded(tmp_path, column):
    link, pointer = tmp_path / "link.fif", tmp_path / "pointer.npy"
    link.symlink_to("absent")
    pointer.write_text("version https://git-lfs.github.com/spec/v1\n")
    for path, fix in [(link, "datalad get"), (pointer, "git lfs pull")]:
        columns = {"recording": recorded(), "stimulus": "story", **STORY, column: path}
        with pytest.raises(InputError, match=f"not downloaded.*{fix}"):
            study_of(Trial("01", **columns))


def test_words_alone_pass_unless_a_recipe_needs_sound():
    onsets = np.arange(0, 200, 0.5)
    words = Transcript(("the", "rose") * 200, onsets, onsets + 0.3)
    study = study_of(Trial("01", recorded(200), "story", words=words))
    assert check(study).recipe.target.name not in ("mel", "envelope", "wav2vec2")
    with pytest.raises(InputError, match="needs audio"):
        check(study, "default")


def test_no_name_is_kept_and_a_warm_cache_needs_no_mne(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("NEUROLIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    raw = recorded().set_annotations(mne.Annotations(1, 0, "begin"))
    raw.info["subject_info"] = {"last_name": "Quixote", "birthday": date(1947, 9, 29)}
    raw.save("a_raw.fif")
    np.save("story.npy", STORY["features"])
    (tmp_path / "trials.csv").write_text(
        "subject,recording,stimulus,onset,features,features_rate\n01,a_raw.fif,story,begin,story.npy,100"
    )
    (tmp_path / "m.toml").write_text('name = "../up"\ntrials = "trials.csv"\nmontage = "biosemi16"')
    with caplog.at_level("DEBUG"):
        summary = check("m.toml", align=True)
    passages(summary.study)
    (plot,) = tmp_path.rglob("*.png")
    assert plot.parent == tmp_path / "reports" and plot.name.startswith("___up")
    written = [path.read_bytes() for path in tmp_path.glob("*/**/*") if path.is_file()]
    for content in [*written, f"{summary}{summary._repr_html_()}{caplog.text}".encode()]:
        assert b"Quixote" not in content and b"1947-09" not in content

    code = (
        "import sys; from neurolit.experiments.check import check; check('m.toml', align=True);"
        "sys.exit('mne' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ)


@pytest.mark.parametrize(("system", "sensors"), [("neuromag", "grad"), ("ctf275", "meg")])
def test_blinks_leave_meg_with_or_without_eog(system, sensors):
    raw, blinks = simulate_raw(meg_helmet(100, system), 60, wire=10)
    shape = band_pass(blinks[:, None], 100, 0.5, 0)[:, 0]

    def blink_size(dropped, ica):
        study = study_of(Trial("01", raw, "story", **STORY), drop_channels=dropped)
        settings = Preprocessing(sensors=sensors, tsss=True, ica=ica)
        values = preprocess(study.presentations[0], study.facts, settings).values.astype(float)
        return np.abs(shape @ values / values.std(axis=0)).max()

    assert max(blink_size([], True), blink_size(["EOG"], True)) < 0.25 * blink_size([], False)
