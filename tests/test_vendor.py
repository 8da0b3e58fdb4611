"""Real files of each vendor are read with the right channels and amplitudes, or refused."""

from collections import Counter
from dataclasses import replace

import mne
import numpy as np
import pytest

from neurolit.core.errors import InputError
from neurolit.core.recipes import Recipe
from neurolit.core.sections import Preprocessing
from neurolit.data.manifest import Trial
from neurolit.data.manifest_files import read_manifest
from neurolit.data.preprocessing import preprocess
from neurolit.data.signals import read_signal
from neurolit.data.study import Study
from neurolit.data.tsss import maxwell_bases, tsss
from neurolit.decoder.aligning import estimate_alignment
from neurolit.experiments.check import check
from neurolit.readers.caps import STANDARD_MONTAGE, map_channels
from neurolit.readers.headers import pick_sensors
from neurolit.readers.recordings import Recording
from neurolit.readers.sensors import canonical_name

SHIELDED = "neuromag/test_move_anon_erm_raw.fif"
MAXFILTERED = "neuromag/test_move_anon_erm_st1_raw_sss.fif"
SAMPLE = "neuromag/sample_audvis_trunc_raw_sss.fif"
CTF = "ctf/testdata_ctf_short_discontinuous.ds"
KIT = "kit/MQKIT_125_2sec.con"
BIDS = "bids_brainvision/sub-01/ses-eeg/eeg/sub-01_ses-eeg_task-rest_eeg.vhdr"
CNT = "neuroscan_cnt/scan41_short.cnt"
MFF = "more/EGI/test_egi_multiepoch_eprime.mff"
CURRY = "more/curry/test_bdf_stim_channel Curry 8.cdt"
ANT = "more/antio/CA_208/test_CA_208.cnt"
FIELDTRIP = "more/fieldtrip/ft_test_data/CNT/raw_v7.mat"
PLAUSIBLE = {"eeg": (1e-6, 3e-4), "mag": (5e-14, 1e-11), "grad": (1e-12, 1e-10)}


@pytest.fixture(scope="module")
def vendor(real_data):
    mne.set_log_level("ERROR")
    return real_data / "vendor"


def study_of(path, montage=""):
    trial = Trial("01", path, "story", features=np.arange(200.0), features_rate=100)
    return Study.from_trials([trial], montage=montage)


def cleaned(path, montage="", **settings):
    study = study_of(path, montage)
    return preprocess(study.presentations[0], study.facts, Preprocessing(**settings))


@pytest.mark.parametrize(
    ("file", "montage", "sensors", "expected"),
    [
        (SHIELDED, "", "auto", {"mag": 102, "grad": 204}),
        (MAXFILTERED, "", "grad", {"grad": 204}),
        (SAMPLE, "", "mag", {"mag": 102}),
        (SAMPLE, "", "eeg", {"eeg": 60}),
        (CTF, "", "auto", {"mag": 273}),
        (KIT, "", "grad", {"mag": 125}),
        ("brainvision/test.vhdr", STANDARD_MONTAGE, "auto", {"eeg": 26}),
        ("bdf/test.bdf", "biosemi64", "auto", {"eeg": 64}),
        ("edf/test.edf", "biosemi256", "auto", {"eeg": 128}),
    ],
)
def test_channels_and_amplitudes(vendor, file, montage, sensors, expected):
    result = cleaned(vendor / file, montage, sensors=sensors)
    assert Counter(result.sensors.kinds) == expected
    assert np.isfinite(result.values).all() and result.values.astype(float).std(axis=0).min() > 0.3
    for kind in expected:
        low, high = PLAUSIBLE[kind]
        assert low < Recording(vendor / file).header.amplitudes[kind] < high


@pytest.mark.parametrize("file", [CNT, "edf/test.edf", "bdf/test.bdf", "brainvision/test.vhdr"])
def test_no_positions_is_refused_with_the_fix(vendor, file):
    with pytest.raises(InputError, match=r"no position.*Set montage"):
        pick_sensors(Recording(vendor / file).header, "auto", [])


def test_16_bit_cnt(vendor):
    right = mne.io.read_raw_cnt(vendor / CNT, data_format="int16")
    recording = Recording(vendor / CNT)
    assert np.array_equal(recording.open().get_data(), right.get_data())
    assert recording.seconds(f"{right.annotations.description[0]}#1") == right.annotations.onset[0]


def test_ctf_is_compensated_and_cropped_at_its_clock_jump(vendor):
    study = study_of(vendor / CTF)
    assert study.presentations[0].stop == pytest.approx(1201 / 1200) and "paused" in study.notes[0]
    third_order = mne.io.read_raw_ctf(vendor / CTF, preload=True).apply_gradient_compensation(3)
    ours = study.presentations[0].recording.open().get_data("mag")
    assert np.allclose(ours, third_order.get_data("mag"), rtol=1e-6, atol=0)


def test_biosemi_status(vendor):
    raw = mne.io.read_raw_bdf(vendor / "bdf/test.bdf")
    codes = raw.get_data("Status")[0].astype(int) & 0xFFFF
    change = np.flatnonzero(codes != codes[0])[0]
    onset = Recording(vendor / "bdf/test.bdf").seconds(f"trigger:{codes[change]}#1")
    assert onset == change / 2048


def test_bids_sidecars(vendor):
    header = Recording(vendor / BIDS).header
    assert (header.bads, header.line_frequency) == (["PO10"], 60)
    assert cleaned(vendor / BIDS).sensors.kinds == ("eeg",) * 63
    stored = np.fromfile((vendor / BIDS).with_suffix(".eeg"), "<i2").reshape(-1, 69)
    assert np.allclose(Recording(vendor / BIDS).open().get_data("Fp1"), 1e-7 * stored[:, 0])
    assert header.kinds[-5:-2] == ["ecg", "eog", "eog"]
    assert Recording(vendor / BIDS).seconds("show_stimulus") == pytest.approx(0.2)


def test_tsss_matches_maxfilter(vendor):
    recording = Recording(vendor / SHIELDED)
    picks, rate = pick_sensors(recording.header, "meg", [])[0], recording.header.rate
    signal = read_signal(recording, picks, rate)
    bases = maxwell_bases(recording.open().info, picks, regularize=None)
    tsss(recording, picks, signal.values, signal.offset, rate, bases)
    theirs = mne.io.read_raw(vendor / MAXFILTERED).get_data(picks)
    worst = min(np.corrcoef(pair)[0, 1] for pair in zip(signal.values.T, theirs, strict=True))
    assert worst > 0.999


@pytest.mark.parametrize(
    ("file", "settings", "note"),
    [
        (SHIELDED, {}, "tSSS was applied"),
        (MAXFILTERED, {"tsss": True}, "already Maxwell-filtered"),
        (SAMPLE, {"tsss": True}, "already Maxwell-filtered"),
        (CTF, {"tsss": True}, "Neuromag"),
        (BIDS, {"tsss": True}, "Neuromag"),
    ],
)
def test_tsss_runs_once_and_only_where_it_applies(vendor, file, settings, note):
    result = cleaned(vendor / file, **settings)
    assert note in " ".join(result.record["notes"])
    assert np.array_equal(result.values, cleaned(vendor / file).values)


@pytest.mark.parametrize("file", [SAMPLE, CTF, KIT])
def test_a_helmet_fills_the_map(vendor, file):
    header = Recording(vendor / file).header
    x, y = np.array(header.positions)[pick_sensors(header, "meg", [])[0]].T
    assert np.allclose([x.min(), x.max(), y.min(), y.max()], [-1.3, 1.3, -1.3, 0.9], atol=0.2)


def test_an_electrode_lands_alike_from_any_source(vendor, real_data):
    eeglab = next((real_data / "etard2019/eeg").glob("*.set"))
    for path in (eeglab, vendor / BIDS):
        header = Recording(path).header
        picks = pick_sensors(header, "eeg", [])[0]
        info = mne.create_info([canonical_name(header.names[at]) for at in picks], 100.0, "eeg")
        template = map_channels(info, ["eeg"] * len(picks), STANDARD_MONTAGE)
        distances = np.linalg.norm(np.array(header.positions)[picks] - template, axis=1)
        assert not header.notes and np.median(distances) < 0.2 and distances.max() < 0.4


@pytest.mark.slow
def test_align_flags_a_moved_onset_in_real_eeg(real_data, tmp_path):
    manifest = read_manifest(real_data / "etard2019/manifest.toml")
    delays = np.resize([0, 0, 1, 0, 0], len(manifest.trials))
    trials = [replace(t, delay=float(by)) for t, by in zip(manifest.trials, delays, strict=True)]
    summary = check(Study(replace(manifest, trials=tuple(trials))), align=tmp_path / "plot.png")
    table = summary.alignment.table
    assert table.verdict.tolist() == ["off" if by else "ok" for by in delays]
    assert np.allclose(table.lag, -delays, atol=0.06)
    assert (tmp_path / "plot.png").stat().st_size and "Sound" in str(summary)

    # With no other trial to learn from, the built-in decoder serves. It never heard this listener.
    alone = next(trial for trial in manifest.trials if trial.subject == "YH04")
    study = Study(replace(manifest, trials=(replace(alone, onset=100.0),)))
    (row,) = estimate_alignment(study, Recipe()).table.itertuples()
    assert row.verdict == "off" and row.onset == pytest.approx(4, abs=0.04)


@pytest.mark.slow
def test_ica_removes_only_the_eyes_from_real_eeg(real_data):
    study = Study(read_manifest(real_data / "etard2019/manifest.toml"))
    for presentation in study.presentations[::4]:
        after = preprocess(presentation, study.facts, Preprocessing(ica=True))
        strongest = np.abs(after.record["removed"]).argmax(axis=1)
        assert 1 <= len(strongest) <= 3 and (after.sensors.positions[strongest, 1] > 0.5).all()


@pytest.mark.parametrize(
    ("file", "montage", "expected"),
    [
        (MFF, "", {"eeg": 257}),
        ("more/montage/egi_dig_test.raw", "GSN-HydroCel-256", {"eeg": 256}),
        (CURRY, "", {"eeg": 3}),
        (ANT, STANDARD_MONTAGE, {"eeg": 63}),
        ("more/BTi/4Dsim/c,rfDC", "", {"mag": 248}),
        (FIELDTRIP, "GSN-HydroCel-128", {"eeg": 122}),
    ],
)
def test_further_formats_open(vendor, capsys, file, montage, expected):
    header = Recording(vendor / file, montage).header
    assert Counter(header.kinds[at] for at in pick_sensors(header, "auto", [])[0]) == expected
    ((kind, amplitude),) = header.amplitudes.items()
    assert PLAUSIBLE[kind][0] < amplitude < 10 * PLAUSIBLE[kind][1]
    assert not capsys.readouterr().out


def test_egi_keeps_its_clock_through_a_pause_and_has_no_made_up_codes(vendor):
    recording = Recording(vendor / MFF)
    assert not recording.header.cuts
    assert recording.header.bad_spans[0] == pytest.approx([1.34, 1.8], abs=0.01)
    with pytest.raises(InputError, match=r"no trigger 1\. It has: none"):
        recording.seconds("trigger:1")


def test_an_impedance_measurement_cuts_an_ant_recording(vendor):
    assert Recording(vendor / ANT).header.cuts == pytest.approx([0, 4.02], abs=0.01)


def test_a_neuroscan_pause_is_a_cut(vendor, tmp_path):
    data = bytearray((vendor / CNT).read_bytes())
    second_event = int.from_bytes(data[886:890], "little") + 9 + 19
    data[second_event : second_event + 4] = 0, 0, 0, 0xE0
    (tmp_path / "paused.cnt").write_bytes(data)
    when = mne.io.read_raw_cnt(vendor / CNT, data_format="int16").annotations.onset[1]
    assert Recording(tmp_path / "paused.cnt").header.cuts[0] == when


def test_currys_axes_point_left_and_back_and_are_turned(vendor):
    header = Recording(vendor / CURRY).header
    assert header.positions[header.names.index("C3")] == pytest.approx([-0.5, 0], abs=0.2)
