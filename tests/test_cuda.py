"""The CUDA path. With a GPU, the notebooks' own tests run on it too."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from test_devices import CASES, SHORT, SMALL
from test_training import SOURCE, interrupt, tiny_windows

import neurolit
from neurolit.core.device import choose_compute
from neurolit.core.errors import InputError
from neurolit.evaluation.controls import real_metrics
from neurolit.features import acoustics
from neurolit.features.networks import PlainNetwork, TreeNetwork
from neurolit.simulation.planted import planted_windows
from neurolit.training import batches, descent
from neurolit.training.fitting import train_model
from neurolit.training.loop import gradient_epochs
from neurolit.training.methods import new_model
from neurolit.training.preparation import plan, prepare
from neurolit.training.scoring import score_blocks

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


def on_both(monkeypatch, work):
    """Return the relative difference between the arrays that `work` gives on CUDA and the CPU."""
    results = []
    for device in ("cuda", "cpu"):
        monkeypatch.setenv("NEUROLIT_DEVICE", device)
        results.append(np.asarray(work(), float))
    return np.linalg.norm(results[0] - results[1]) / np.linalg.norm(results[1])


@pytest.mark.parametrize("recipe", ["default", "cca", "ridge"])
def test_a_closed_form_gives_the_scores_of_the_cpu(monkeypatch, recipe):
    windows = planted_windows(neurolit.load_recipe(recipe), sensors=32, strength=0.3)

    def scores():
        compute = choose_compute("float32")
        model, _ = train_model(windows, SOURCE.listeners, compute)
        feed = batches.Feed(windows.select("test", ["0"]), ["0", "1"], compute.device)
        blocks = score_blocks(model.to(compute.device), feed, np.unique(feed.segments), compute)
        return torch.cat([block for _, block in blocks])

    assert on_both(monkeypatch, scores) < 1e-4  # TF32 would not pass


@pytest.mark.parametrize("recipe", ["default", "ridge"])
def test_a_decoder_in_memory_gives_the_streams_and_scores_of_the_cpu(
    small_study, monkeypatch, recipe
):
    decoder = neurolit.fit(small_study, recipe, overrides={"precision": "float32"})
    recording = next(small_study.parent.rglob("*.fif"))
    sound = np.random.default_rng(0).standard_normal(80_000, np.float32)
    assert on_both(monkeypatch, lambda: decoder.transform(recording)) < 1e-4
    assert on_both(monkeypatch, lambda: decoder.embed(sound, 16_000)) < 1e-4
    accuracy = "metric == 'rank_accuracy'"
    assert (
        on_both(monkeypatch, lambda: decoder.score(small_study).table.query(accuracy).value) < 1e-3
    )


@pytest.mark.parametrize("kind", [PlainNetwork, TreeNetwork])
def test_a_language_model_gives_the_states_and_logits_of_the_cpu(monkeypatch, kind):
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(vocab_size=50, n_embd=128, n_layer=2, n_head=2)).eval()
    texts = [tuple(row) for row in np.random.default_rng(0).integers(3, size=(40, 6)).tolist()]

    def answers():
        network = kind(model, choose_compute("float32"))
        network.logits([text[:-1] for text in texts], (1, 2))  # a tree reuses these
        return torch.cat([network.logits(texts, (1, 2)), network.states(texts, 1)], dim=1).cpu()

    assert on_both(monkeypatch, answers) < 1e-4


def test_wav2vec2_gives_the_features_of_the_cpu(monkeypatch, tmp_path):
    from transformers import Wav2Vec2Config, Wav2Vec2FeatureExtractor, Wav2Vec2Model

    torch.manual_seed(0)
    Wav2Vec2Model(Wav2Vec2Config(num_hidden_layers=2)).save_pretrained(tmp_path)
    Wav2Vec2FeatureExtractor().save_pretrained(tmp_path)
    sound = np.random.default_rng(0).standard_normal(32_000, np.float32)

    def features():
        acoustics._load.cache_clear()
        return acoustics.wav2vec2(sound, 50, str(tmp_path))

    assert on_both(monkeypatch, features) < 1e-4  # TF32 would not pass


@pytest.mark.parametrize(("recipe", "settings"), CASES, ids=[s.get("encoder", r) for r, s in CASES])
def test_the_host_waits_only_for_an_epochs_loss(recipe, settings):
    recipe = neurolit.load_recipe(recipe, SMALL | SHORT | {"lowpass": 0} | settings)
    windows, compute = planted_windows(recipe, 2, segments=6).select("train"), choose_compute()
    feed = batches.Feed(windows, windows.listeners, compute.device)
    epochs = gradient_epochs(new_model(windows).to(compute.device), feed, compute)
    next(epochs), next(epochs)  # or the first, which loads the targets, would count
    epochs.stage.last_epoch += 1
    try:
        with pytest.warns(UserWarning) as caught:
            torch.cuda.set_sync_debug_mode("warn")
            next(epochs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    waits = [(w.filename, w.lineno) for w in caught if "called a synchronizing" in str(w.message)]
    assert len(waits) == 1, waits


@pytest.mark.parametrize("recipe", ["atm-s", "brainmagic", "biot"])
def test_an_interrupted_run_ends_like_an_unbroken_one(monkeypatch, tmp_path, recipe):
    monkeypatch.setattr(descent, "_WAIT", 0)
    windows, compute = tiny_windows(recipe, averaging=2), choose_compute("float32")
    unbroken = train_model(windows, SOURCE.listeners, compute)[1]
    interrupt(windows, tmp_path / "state", 3, compute=compute)
    with patch("neurolit.training.loop.log") as log:
        resumed = train_model(windows, SOURCE.listeners, compute, checkpoint=tmp_path / "state")[1]
    assert "Resuming" in log.info.call_args.args[0]
    assert [e.loss for e in resumed] == pytest.approx([e.loss for e in unbroken], rel=1e-3)


def test_a_full_gpu_names_the_setting():
    windows, compute = planted_windows(neurolit.load_recipe("cpsd")), choose_compute()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(3e8 / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(InputError, match=r"cuda:0 ran out of memory.*batch_size"):
            train_model(windows, SOURCE.listeners, compute)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_workers_share_a_gpu(small_study, tmp_path, monkeypatch):
    values = []
    for workers in ("1", "2"):
        monkeypatch.setenv("NEUROLIT_WORKERS", workers)
        results = neurolit.run(small_study, out=tmp_path / workers, reports=False)
        assert all(each["compute"].startswith("cuda") for each in results.outcomes)
        values.append(results.table.value.tolist())
    assert values[1] == pytest.approx(values[0], abs=0.01)
