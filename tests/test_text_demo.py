from functools import partial

import pandas as pd

from neurolit.bench import story
from neurolit.cli import demo
from neurolit.cli.main import main
from neurolit.features.toy_model import write_toy_model


def test_the_text_demo_writes_text(tmp_path, monkeypatch, capsys):
    """The demo's own steps and settings, made smaller, and with nothing to download."""
    openings = [" ".join(chapter[:60]) for chapter in story.CHAPTERS]
    words = " ".join(openings).split()
    model = {"language_model": str(write_toy_model(tmp_path / "model", words))}
    small = {"language_layer": 1, "beam_width": 1, "precision": "float32"}
    monkeypatch.setattr(story, "_TEXT", "\n\n".join(openings))
    monkeypatch.setattr(demo, "_TEXT_STUDY", demo._TEXT_STUDY | model | {"listeners": 1})
    monkeypatch.setattr(demo, "_TEXT_SETTINGS", demo._TEXT_SETTINGS | model | small)
    monkeypatch.setattr(demo, "run", partial(demo.run, reports=False))
    monkeypatch.chdir(tmp_path)

    assert main(["demo", "text"]) == 0

    assert "(simulated), recipe text" in capsys.readouterr().out
    text = pd.read_csv("reports/demo-text/text.csv")
    assert len(text) == 60 and text.probability.between(0, 1).all()
    scores = pd.read_csv("reports/demo-text/results.csv").query("metric == 'word_accuracy'")
    assert len(set(scores.condition)) == 5
