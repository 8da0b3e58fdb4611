"""The CUDA path. With a GPU, the notebooks' own tests run on it too."""

import pytest
import torch

import neurolit
from neurolit.core.device import choose_compute
from neurolit.evaluation.controls import real_metrics
from neurolit.training import batches
from neurolit.training.preparation import plan, prepare

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("recipe", ["default", "ridge"])
@pytest.mark.parametrize("room", [0, 2**30], ids=["streamed", "on the device"])
def test_a_model_trained_on_cuda_scores_alike_on_the_cpu(
    small_study, tmp_path, monkeypatch, recipe, room
):
    monkeypatch.setattr(batches, "_room", lambda device: room)
    results = neurolit.run(small_study, recipe, "pooled", "01", tmp_path, reports=False)
    (outcome,) = results.outcomes
    on_cuda = outcome["retrieval"]["values"]["real"]["rank_accuracy"]
    assert outcome["compute"].startswith("cuda") and on_cuda > 0.7

    monkeypatch.setenv("NEUROLIT_DEVICE", "cpu")
    windows = prepare(plan(neurolit.open_study(small_study), neurolit.load_recipe(recipe))).windows
    model = neurolit.load_model(tmp_path / "models/pooled")
    on_cpu = real_metrics(model, windows.select("test", ["01"]), choose_compute("float32"))
    assert on_cpu["rank_accuracy"] == pytest.approx(on_cuda, abs=0.02)


def test_a_decoder_moves_between_devices(small_study, tmp_path, monkeypatch):
    neurolit.run(small_study, "default", "zero-shot", "01", tmp_path, reports=False)
    neurolit.adapt(tmp_path / "models/without-01", small_study, tmp_path / "own")
    options = {"candidates": small_study, "top": 1, "overrides": {"precision": "float32"}}
    on_cuda = neurolit.decode(tmp_path / "own", small_study, **options).table.score
    monkeypatch.setenv("NEUROLIT_DEVICE", "cpu")
    on_cpu = neurolit.decode(tmp_path / "own", small_study, **options).table.score
    assert on_cpu.tolist() == pytest.approx(on_cuda.tolist(), abs=0.02 * float(on_cuda.abs().max()))
