"""The shipped decoder, and adapting to labs that a model has never seen."""

import numpy as np
import pytest
import torch
from other_labs import LABS, gains, simulated_gains
from scipy.signal import butter, hilbert, sosfiltfilt

import neurolit
from neurolit.decoder.shipped import train_eeg_envelope
from neurolit.readers.sound import read_audio


def rank_accuracy(scores):
    return scores.table.query("condition == 'real' and metric == 'rank_accuracy'").value.mean()


def in_decibels(samples):
    """Return a Hilbert envelope at 100 Hz, which neurolit itself never computes."""
    smooth = sosfiltfilt(butter(4, 30, fs=16_000, output="sos"), np.abs(hilbert(samples)))
    return 20 * np.log10(smooth[::160].clip(1e-5))


def test_real_speech_is_embedded_alike_as_sound_and_as_envelope(real_data):
    path, decoder = real_data / "speech/en/LJ001-0001.wav", neurolit.load_decoder("eeg-envelope")
    sound, ready = decoder.embed(path).values, decoder.embed(in_decibels(read_audio(path)), 100)
    assert np.corrcoef(sound[:450, 0], ready.values[:450, 0])[0, 1] > 0.95


@pytest.mark.slow
def test_the_shipped_decoder_is_what_its_command_makes(real_data):
    shipped, made = (
        neurolit.load_decoder("eeg-envelope"),
        train_eeg_envelope(real_data / "etard2019"),
    )
    wholes = [
        each.model.target.filters.matrix @ each.model.encoder.linear.shared.double().T
        for each in (shipped, made)
    ]
    assert torch.dist(*wholes) < 0.02 * wholes[0].norm()
    assert rank_accuracy(shipped.score(real_data / "dtu2018/all_test.toml")) > 0.72


@pytest.mark.slow
def test_adapting_to_a_second_real_lab_beats_the_start_and_a_fresh_fit(real_data):
    study = neurolit.open_study(real_data / "dtu2018/manifest.toml")
    mean = gains(neurolit.load_decoder("eeg-envelope"), study).mean()
    assert mean.before > 70 and mean.after > mean.better - 1


@pytest.mark.slow
def test_adapting_to_a_simulated_lab_that_differs_in_everything(tmp_path):
    labs = {"all": LABS["all of these"]}
    mean = simulated_gains(tmp_path / "study", labs=labs, listeners=2).loc["all"]
    assert mean.after > max(mean.better - 1, 75)
