"""Text decoding from files to results, with a toy language model."""

import numpy as np
import pandas as pd
import pytest

import neurolit
from neurolit.features.toy_model import write_toy_model
from neurolit.simulation.speech import make_story

SMALL = {
    "encoder": "brainmagic",
    "width": 64,
    "depth": 1,
    "spatial_width": 64,
    "learning_rate": 0.003,
}
SMALL |= {
    "window": 0.5,
    "batch_size": 128,
    "ica": False,
    "delay": 0.3,
    "max_epochs": 12,
    "noise_draws": 1,
    "target": "gpt",
}
SMALL |= {
    "language_layer": 1,
    "context_tokens": 1,
    "beam_width": 2,
    "proposals": 80,
    "bertscore_model": "",
}


@pytest.fixture(scope="module")
def toy_model(tmp_path_factory):
    words = make_story(2000, np.random.default_rng(0)).words
    return str(write_toy_model(tmp_path_factory.mktemp("model"), words))


def decode(manifest, toy_model, out, reports=False, root=None, **settings):
    overrides = SMALL | {"language_model": toy_model} | settings
    return neurolit.run(
        manifest, "fusion", "pooled", out=out, root=root, overrides=overrides, reports=reports
    )


@pytest.mark.parametrize("snr", [3, 0])
def test_text_beats_its_controls_only_with_a_signal(toy_model, tmp_path, snr):
    manifest = neurolit.simulate(tmp_path / "study", 1, 4, 3, snr=snr, language_model=toy_model)
    results = decode(manifest, toy_model, tmp_path / "out", reports=bool(snr))
    table = results.table.set_index(["condition", "metric"]).value
    for control in ("random-score", "mismatched"):
        assert (table[control, "p_meteor"] < 0.01) == bool(snr)
    assert table["timing-only", "rank_accuracy"] > 0.7
    if snr:
        page = (results.folder / "listener-01.html").read_text(encoding="utf-8")
        assert "<b>given</b>" in page and "chosen without the test speech" in page
        assert " ".join(results.text.unit[:5]) in page


@pytest.mark.parametrize("times", ["given", "predicted"])
def test_the_test_transcript_does_not_reach_the_decoder(small_study, toy_model, tmp_path, times):
    trials = pd.read_csv(small_study.parent / "trials.csv", dtype=str).query("subject == '01'")
    trials["split"] = trials.stimulus.map(
        {"story01": "train", "story02": "validation", "story03": "test"}
    )
    words = pd.read_csv(small_study.parent / "stimuli/story03.tsv", sep="\t")
    changed = words.assign(
        word=["zebra", "river"] * (len(words) // 2) + ["king"] * (len(words) % 2)
    )
    texts = []
    for name, table in (("heard", words), ("changed", changed[:: 1 if times == "given" else 2])):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        trials.loc[trials.split == "test", "words"] = str(tmp_path / f"{name}.csv")
        trials.to_csv(path := tmp_path / f"{name}_trials.csv", index=False)
        settings = {"times": times, "target": "cross-attention", "max_epochs": 1}
        texts.append(
            decode(path, toy_model, tmp_path / name, root=small_study.parent, **settings).text
        )
    assert len(texts[0]) > 40 and texts[0].equals(texts[1])
