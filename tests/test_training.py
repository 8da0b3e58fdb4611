"""Training that is interrupted, diverges or runs out of memory."""

import math
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import pytest
import torch

from neurolit.core.device import Compute
from neurolit.core.errors import InputError
from neurolit.core.recipes import load_recipe
from neurolit.experiments.protocols import ModelSpec
from neurolit.models.model import Model
from neurolit.simulation.planted import planted_windows
from neurolit.training import descent
from neurolit.training.descent import Descent
from neurolit.training.fitting import train_model

CPU = Compute(torch.device("cpu"), torch.float32)
SOURCE = ModelSpec("without-2", ("0", "1"))
TINY = {
    "width": 8,
    "depth": 1,
    "spatial": "linear",
    "spatial_width": 4,
    "rate": 20,
    "batch_size": 8,
    "max_epochs": 4,
    "pretraining_epochs": 2,
}


class Killed(BaseException):
    """Stands for the end of the process."""


@pytest.fixture
def path(tmp_path, monkeypatch):
    """Where a checkpoint is written after every epoch."""
    monkeypatch.setattr(descent, "_WAIT", 0)
    return tmp_path / "job.safetensors"


@contextmanager
def epochs_run(limit=math.inf):
    """List the epochs that are run, and die at the end of the one after `limit`."""
    done, step = [], Descent.__next__

    def counted(self):
        done.append(step(self))
        if len(done) > limit:
            raise Killed
        return done[-1]

    with patch.object(Descent, "__next__", counted):
        yield done


def tiny_windows(recipe, **settings):
    return planted_windows(load_recipe(recipe, TINY | settings), segments=12, strength=0.3)


def interrupt(windows, path, epochs, job=SOURCE, parent=None, compute=CPU):
    with epochs_run(epochs), pytest.raises(Killed):
        train_model(windows, job.listeners, compute, parent, checkpoint=path)


def assert_identical(one, other):
    torch.testing.assert_close(one[0].state_dict(), other[0].state_dict(), rtol=0, atol=0)
    histories = [[repr(replace(each, seconds=0)) for each in run[1]] for run in (one, other)]
    assert histories[0] == histories[1]


@pytest.mark.parametrize(
    ("recipe", "settings", "is_transfer"),
    [
        ("atm-s", {"averaging": 3, "crop": 1, "projection": 2}, False),  # dropout and batch norm
        ("brainmagic", {"spatial": "fourier", "patience": 2, "max_epochs": 50}, False),
        ("biot", {"averaging": 2}, False),
        ("cl-cs", {"precision": "bfloat16"}, False),
        ("dape", {}, False),
        ("biot", {}, True),
    ],
)
def test_a_run_killed_after_every_epoch_ends_like_an_unbroken_one(
    recipe, settings, is_transfer, path
):
    windows, job, parent = tiny_windows(recipe, **settings), SOURCE, None
    compute = replace(CPU, dtype=getattr(torch, settings.get("precision", "float32")))
    if is_transfer:
        job, parent = (
            ModelSpec("transfer-2", ("2",), SOURCE),
            train_model(windows, SOURCE.listeners, CPU)[0],
        )
    with epochs_run() as all_epochs:
        unbroken = train_model(windows, job.listeners, compute, parent)
    assert len(all_epochs) < 50
    for _ in all_epochs[1:]:
        interrupt(windows, path, 1, job, parent, compute)
    with epochs_run() as last:
        resumed = train_model(windows, job.listeners, compute, parent, checkpoint=path)
    assert last == all_epochs[-1:]
    assert_identical(resumed, unbroken)
    assert_identical(
        train_model(windows, job.listeners, compute, parent, checkpoint=path), unbroken
    )


@pytest.mark.parametrize("change", ["truncated", "recipe", "signal"])
def test_a_damaged_or_stale_checkpoint_is_passed_over(change, path):
    windows = tiny_windows("cpsd")
    interrupt(windows, path, 2)
    if change == "truncated":
        path.write_bytes(path.read_bytes()[:-100])
    elif change == "recipe":
        windows = tiny_windows("cpsd", learning_rate=0.001)
    else:
        windows = windows.with_signals(lambda passage, values: values[:, ::-1])
    again = train_model(windows, SOURCE.listeners, CPU, checkpoint=path)
    assert_identical(again, train_model(windows, SOURCE.listeners, CPU))


@pytest.mark.parametrize(
    ("recipe", "step", "setting"),
    [("cpsd", 5, "learning_rate"), ("cpsd", 8, "learning_rate"), ("cl-cs", 3, "pretraining_rate")],
)
def test_divergence_names_the_setting_and_leaves_nothing(recipe, step, setting, path):
    """Step 8 is the last, so no loss is ever computed from its weights."""
    windows, adam, steps = tiny_windows(recipe), torch.optim.Adam.step, []

    def diverge(self):
        adam(self)
        steps.append(path.exists())
        if len(steps) == step:
            self.param_groups[0]["params"][0].data.fill_(math.nan)

    with (
        patch.object(torch.optim.Adam, "step", diverge),
        pytest.raises(InputError, match=f"no longer finite.*--set {setting}"),
    ):
        train_model(windows, SOURCE.listeners, CPU, checkpoint=path)
    assert steps[-1] and not list(path.parent.iterdir())


@pytest.mark.parametrize(
    ("recipe", "place", "work"),
    [
        ("cpsd", (Model, "to"), "training"),
        ("cpsd", (torch.Tensor, "backward"), "training"),
        ("ridge", (torch.linalg, "cholesky"), "training"),
        ("cpsd", (Model, "eval"), "scoring"),
    ],
)
def test_a_lack_of_memory_names_the_setting(recipe, place, work):
    with (
        patch.object(*place, side_effect=torch.OutOfMemoryError),
        pytest.raises(InputError, match=f"out of memory while {work}.*--set batch_size=4"),
    ):
        train_model(tiny_windows(recipe, lowpass=0), SOURCE.listeners, CPU)
