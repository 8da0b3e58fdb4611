"""Fingerprints on real speech and real EEG: copies are found, and nothing else."""

import mne
import numpy as np
import pytest
import soundfile

from neurolit import Trial
from neurolit.data.shared_recordings import SKETCH_RATE, find_copies
from neurolit.data.shared_speech import find_overlaps
from neurolit.data.stimuli import Stimulus
from neurolit.readers.recordings import Recording


def test_sentences_of_one_speaker_differ_and_an_mp3_excerpt_is_placed(real_data, tmp_path):
    clips = [soundfile.read(path) for path in sorted((real_data / "speech/en").glob("*.wav"))]
    speech, rate = np.concatenate([samples for samples, _ in clips]), clips[0][1]

    def heard(audio):
        return Stimulus(Trial("01", "a.fif", "story", audio=audio))

    pieces = np.array_split(speech, 140)
    assert not find_overlaps({str(n): heard((each, rate)) for n, each in enumerate(pieces)})
    soundfile.write(tmp_path / "end.mp3", 0.3 * speech[20 * rate : 40 * rate], rate)
    stimuli = {"start": heard((speech[: 30 * rate], rate)), "end": heard(tmp_path / "end.mp3")}
    ((_, _, *seconds),) = find_overlaps(stimuli)
    assert seconds == pytest.approx([20, 30, 0, 10], abs=0.5)


@pytest.mark.slow
def test_among_real_recordings_only_a_changed_copy_is_accused(real_data):
    paths = [*(real_data / "etard2019").rglob("*.set"), *(real_data / "dtu2018").rglob("*.fif")]
    raw = mne.io.read_raw(paths[0], preload=True).crop(12.3, 80)
    copy = raw.pick(raw.ch_names[::2]).set_eeg_reference().filter(2, 8).resample(64)
    found = find_copies([Recording(each) for each in (*paths, copy)])
    assert {(match.first, match.second) for match in found} == {(0, len(paths))}
    assert found[0].shift / SKETCH_RATE == pytest.approx(-12.3, abs=0.1)
