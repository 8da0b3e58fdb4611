"""Paused, epoched and misspelt recordings in a BIDS folder give the right times and places."""

import json

import mne
import numpy as np
import pytest
import soundfile

import neurolit
from neurolit.readers.recordings import Recording


@pytest.fixture
def stem(tmp_path):
    mne.set_log_level("ERROR")
    (tmp_path / "sub-01/eeg").mkdir(parents=True)
    (tmp_path / "dataset_description.json").write_text('{"Name": "a", "BIDSVersion": "1.9.0"}')
    return lambda ending: tmp_path / f"sub-01/eeg/sub-01_task-a_{ending}"


def recorded(names=("Fz", "Cz", "Pz")):
    samples = np.random.default_rng(0).normal(0, 1e-5, (len(names), 2000))
    return mne.io.RawArray(samples, mne.create_info(list(names), 100.0, "eeg"))


def test_events_of_a_paused_edf_file_land_on_their_samples(stem, tmp_path):
    mne.export.export_raw(stem("eeg.edf"), recorded())
    data = bytearray(stem("eeg.edf").read_bytes())
    head = int(data[184:192])
    size = (len(data) - head) // 20
    del data[head + 4 * size : head + 12 * size]  # paused from second 4 to second 12
    data[192:197], data[236:244] = b"EDF+D", b"12      "
    stem("eeg.edf").write_bytes(data)
    stem("events.tsv").write_text("onset\tduration\ttrial_type\tstim_file\n15\t0\tfox\tfox.wav\n")
    (tmp_path / "stimuli").mkdir()
    soundfile.write(tmp_path / "stimuli/fox.wav", np.random.default_rng(0).random(32000), 8000)

    (presentation,) = neurolit.open_study(tmp_path).presentations
    assert presentation.origin == presentation.recording.seconds("fox") == 7
    assert presentation.recording.header.cuts == [4]


def test_epochs_get_their_sidecars(stem):
    events = np.array([[200, 0, 1], [900, 0, 2]])
    mne.Epochs(recorded(), events, None, -1, 2.99, None, preload=True).export(stem("eeg.set"))
    stem("channels.tsv").write_text(
        "name\ttype\tstatus\nFz\tEEG\tbad\nCz\tEEG\tgood\nPz\tEEG\tgood"
    )
    stem("eeg.json").write_text('{"RecordingType": "epoched", "PowerLineFrequency": 50}')
    recording = Recording(stem("eeg.set"))
    assert (recording.seconds("epoch#2"), recording.header.bads) == (5, ["Fz"])


def test_misspelt_channels_in_another_order_are_described_and_placed(stem):
    mne.export.export_raw(stem("eeg.edf"), recorded(["Fz..", "Cz..", "Pz.."]))
    rows = "name\ttype\tunits\tstatus\nPz\tEEG\tµV\tbad\nCz\tEEG\tµV\tgood\nFz\tEEG\tµV\tgood"
    stem("channels.tsv").write_text(rows, "latin-1")
    places = "name\tx\ty\tz\nFz\t0\t60\t60\nCz\t0\t0\t84.85\nPz\t0\t-60\t60"
    stem("eeg.edf").with_name("sub-01_electrodes.tsv").write_text(places)
    system = {"EEGCoordinateSystem": "Other", "EEGCoordinateUnits": "mm"}
    stem("eeg.edf").with_name("sub-01_coordsystem.json").write_text(json.dumps(system))
    header = Recording(stem("eeg.edf")).header
    assert header.bads == ["Pz.."]
    assert np.allclose(header.positions, [[0, 0.5], [0, 0], [0, -0.5]], atol=0.01)
