"""Made-up input for the chapters' examples and for the tests. It is no part of the package."""

import mne
import numpy as np

from neurolit.data.manifest import Trial
from neurolit.data.study import Study


def planted_study(name: str = "planted", seconds: int = 60, seed: int = 0) -> Study:
    """Make three listeners who hear a test story. `01` and `02` also hear a training story.

    They follow the story's one feature in white noise, 150 ms late.
    """
    rng, info = np.random.default_rng(seed), mne.create_info(["Fz", "Cz", "Pz", "Oz"], 100.0, "eeg")
    trials = []
    for split, subjects in {"train": ["01", "02"], "test": ["01", "02", "03"]}.items():
        story = np.convolve(rng.normal(size=100 * seconds), np.hanning(9), "same")
        for subject in subjects:
            data = rng.normal(size=(4, len(story) + 100))
            data[:, 15 : 15 + len(story)] += np.outer([0.1, -0.1, 0.05, 0], story)
            raw = mne.io.RawArray(data, info, verbose="ERROR")
            trials.append(
                Trial(subject, raw, split, features=story, features_rate=100, split=split)
            )
    return Study.from_trials(trials, name=name, montage="biosemi64", simulated=True)


def example_batch(shape, size: int):
    """Draw random input on which to try an encoder."""
    import torch

    from neurolit.models.layers import Listeners

    owner = torch.arange(shape.listeners)
    positions = torch.rand(shape.listeners, shape.sensors, 2) * 2 - 1
    present = torch.ones(shape.listeners, shape.sensors, dtype=torch.bool)
    listeners = Listeners(torch.arange(size) % shape.listeners, owner, positions, present)
    return torch.randn(size, shape.sensors, shape.frames), listeners
