from functools import partial

import numpy as np
import pandas as pd

from neurolit.cli import demo
from neurolit.cli.main import main
from neurolit.features.toy_model import write_toy_model
from neurolit.simulation.speech import make_story


def test_the_text_demo_writes_text(tmp_path, monkeypatch, capsys):
    """The demo's own steps and settings, made smaller, and with nothing to download."""
    words = make_story(2000, np.random.default_rng(0)).words
    model = {"language_model": str(write_toy_model(tmp_path / "model", words))}
    study = demo._TEXT_STUDY | model | {"listeners": 1, "stories": 3, "minutes": 0.75}
    small = {"language_layer": 1, "bertscore_model": "", "ica": False, "noise_draws": 1}
    small |= {"width": 8, "max_epochs": 1, "beam_width": 1}
    monkeypatch.setitem(demo._STUDIES, "text", study)
    monkeypatch.setattr(demo, "_SMALL_FUSION", demo._SMALL_FUSION | model | small)
    monkeypatch.setattr(demo, "run", partial(demo.run, reports=False))
    monkeypatch.chdir(tmp_path)

    assert main(["demo", "text"]) == 0

    assert "(simulated), recipe fusion" in capsys.readouterr().out
    text = pd.read_csv("reports/demo-text/text.csv")
    assert len(text) > 50 and set(text.unit) <= set(words)
    scores = pd.read_csv("reports/demo-text/results.csv").query("metric == 'bleu1'")
    assert set(scores.condition) == {"real", "random-score", "mismatched", "timing-only"}
