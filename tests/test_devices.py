"""What a GPU needs of the training loop, checked on any device."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from neurolit.core.device import choose_compute
from neurolit.core.recipes import load_recipe
from neurolit.simulation.planted import planted_windows
from neurolit.training.batches import Feed
from neurolit.training.loop import gradient_epochs
from neurolit.training.methods import new_model
from neurolit.training.scoring import predict

SMALL = {"width": 8, "depth": 1, "spatial_width": 8, "rate": 20, "batch_size": 4}
SHORT = {"max_epochs": 2, "pretraining_epochs": 1, "precision": "float32"}
CASES = [
    *((name, {}) for name in ("cpsd", "brainmagic", "compact", "default")),
    *((name, {}) for name in ("atm-s", "biot", "cl-cs", "dape", "itransformer", "vlaai")),
    *(("cpsd", {"encoder": name}) for name in ("awavenet", "convconcatnet")),
]


class Waits(TorchDispatchMode):
    """Lists the operations whose result, or its size, the host must wait for."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        name = operation.overloadpacket.__name__
        is_masked = name.startswith("index") and isinstance(arguments[1], list | tuple)
        is_masked = is_masked and any(getattr(i, "dtype", None) == torch.bool for i in arguments[1])
        if is_masked or any(
            part in name for part in ("_local_scalar", "nonzero", "masked_select", "unique")
        ):
            self.found.append(name)
        return operation(*arguments, **options or {})


def test_waits_are_noticed():
    values = torch.arange(4)
    with Waits() as waits:
        values[values > 1].sum().item()
    assert waits.found == ["index", "_local_scalar_dense"]


@pytest.mark.parametrize(("recipe", "settings"), CASES, ids=[s.get("encoder", r) for r, s in CASES])
def test_an_epoch_waits_once_and_makes_its_tensors_on_the_device(recipe, settings):
    recipe = load_recipe(recipe, SMALL | SHORT | {"lowpass": 0} | settings)
    windows, compute = (
        planted_windows(recipe, 2, segments=6).select("train"),
        choose_compute("float32"),
    )
    model = new_model(windows).to(compute.device)
    feed = Feed(windows, windows.listeners, compute.device)
    epochs = gradient_epochs(model, feed, compute)
    # A tensor that is made without naming a device lands on `meta`, and meets the others in an error.
    with torch.device("meta"), Waits() as waits:
        rounds = list(epochs)
        predicted = predict(model, feed, np.arange(4), compute)
    assert waits.found == ["_local_scalar_dense"] * len(rounds)  # each epoch's mean loss
    assert min(each.steps for each in rounds) > 1 and predicted.device.type == compute.device.type
