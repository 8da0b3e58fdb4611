"""The baselines of the CPSD paper, at a tiny size, on a planted signal."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import uniform_filter1d

from neurolit.core.device import Compute
from neurolit.core.errors import InputError
from neurolit.core.recipes import load_recipe
from neurolit.decoder.saved_model import load_model, save_model
from neurolit.experiments.protocols import ModelSpec
from neurolit.readers.sensors import Sensors
from neurolit.simulation.planted import planted_windows
from neurolit.training.batches import Feed
from neurolit.training.fitting import train_model
from neurolit.training.scoring import predict, rank_accuracy

BASELINES = ["atm-s", "itransformer", "vlaai", "biot", "dape", "cl-cs"]
CPU = Compute(torch.device("cpu"), torch.float32)
SOURCE = ModelSpec("without-2", ("0", "1"))
TINY = {
    "width": 8,
    "depth": 1,
    "spatial_width": 4,
    "rate": 20,
    "batch_size": 32,
    "epoch": "windows",
    "learning_rate": 0.004,
    "max_epochs": 4,
    "pretraining_epochs": 2,
}


def planted(name, segments, **settings):
    """BIOT sees only the slow course of the signal's power, so that is where its answer lies."""
    recipe = load_recipe(name, TINY | settings)
    windows = planted_windows(recipe, features=1, segments=segments, strength=2)
    if name != "biot":
        return windows
    slow, rng = (
        [2 * uniform_filter1d(each, 20, axis=0) for each in windows.targets],
        np.random.default_rng(0),
    )
    return replace(windows, targets=slow).with_signals(
        lambda passage, values: np.float16(rng.normal(0, np.exp(slow[passage.part]), values.shape))
    )


def with_mixed_caps(windows):
    """Listener 0 lacks two sensors, listener 1 another, and only listener 2 has the last."""
    caps, passages = {"0": [2, 3, 4, 5, 6], "1": [6, 5, 4, 2, 1, 0], "2": [0, 1, 2, 3, 5, 6, 7]}, []
    for passage in windows.passages:
        own, old = caps[passage.subject], passage.signal.sensors
        sensors = Sensors(
            tuple(old.names[i] for i in own), old.kinds[: len(own)], old.positions[own]
        )
        signal = replace(passage.signal, values=passage.signal.values[:, own], sensors=sensors)
        passages.append(replace(passage, signal=signal))
    return replace(windows, passages=passages)


def held_out(windows, model, subject):
    return Feed(windows.select("test", [subject]), model.blueprint.listeners, CPU.device)


@pytest.mark.parametrize("name", BASELINES)
def test_it_learns_under_every_protocol_with_mixed_caps_and_is_saved(name, tmp_path):
    windows = with_mixed_caps(planted(name, 150))
    source = train_model(windows, SOURCE.listeners, CPU)[0]
    within = train_model(windows, ("2",), CPU)[0]
    adapted = train_model(windows, ("2",), CPU, source)[0]
    for model, subject in [
        (source, "0"),
        (source.for_listener("2"), "2"),
        (within, "2"),
        (adapted, "2"),
    ]:
        feed = held_out(windows, model, subject)
        assert rank_accuracy(model, feed, CPU) > 0.75

    save_model(adapted, tmp_path / "model")
    together = predict(adapted, feed, np.arange(5), CPU)
    loaded = load_model(tmp_path / "model")
    assert torch.equal(predict(loaded, feed, np.arange(5), CPU), together)
    alone = predict(loaded, feed, np.array([3]), CPU)
    torch.testing.assert_close(alone[0], together[3], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["biot", "dape", "cl-cs"])
def test_a_method_changes_the_model_and_learns_from_training_windows_only(name):
    windows = planted(name, 12, pretraining_rate=0.01)
    hidden = windows.with_signals(
        lambda passage, values: (
            values * (np.nan if passage.subject == "2" or passage.part == 2 else 1)
        )
    )
    hidden = replace(hidden, targets=[*windows.targets[:2], windows.targets[2] * np.nan])
    plain = replace(windows, recipe=load_recipe(windows.recipe, {"method": "plain"}))
    runs = [train_model(each, SOURCE.listeners, CPU) for each in (windows, hidden, plain)]
    torch.testing.assert_close(runs[0][0].state_dict(), runs[1][0].state_dict(), rtol=0, atol=0)
    assert abs(runs[0][1][-1].loss - runs[2][1][-1].loss) > 1e-3


@pytest.mark.parametrize("name", BASELINES)
def test_it_takes_the_data_of_cpsd(name):
    ours, theirs = load_recipe(name), load_recipe("cpsd")
    for section in ("preprocessing", "split", "segments", "target", "evaluation"):
        assert getattr(ours, section) == getattr(theirs, section)


@pytest.mark.parametrize("name", BASELINES)
def test_it_runs_in_bfloat16_at_the_smallest_sizes(name):
    smallest = {"width": 1, "spatial_width": 2, "rate": 8, "window": 0.25, "batch_size": 2}
    if name == "vlaai":
        with pytest.raises(InputError, match="at least 8 frames"):
            train_model(planted_windows(load_recipe(name, smallest)), SOURCE.listeners, CPU)
        smallest["window"] = 1
    windows = planted_windows(load_recipe(name, TINY | smallest | {"max_epochs": 2}), segments=3)
    history = train_model(windows, SOURCE.listeners, replace(CPU, dtype=torch.bfloat16))[1]
    assert np.isfinite([each.loss for each in history]).tolist() == [True, True]


def test_a_closed_form_refuses_a_method_that_it_would_ignore():
    with pytest.raises(InputError, match="method=plain"):
        train_model(
            planted_windows(load_recipe("ridge", {"method": "dape"})), SOURCE.listeners, CPU
        )
