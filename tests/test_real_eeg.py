"""The pipeline on real EEG, against figures from an independent linear decoder."""

import pytest

import neurolit

pytestmark = pytest.mark.slow

NEVER_SEEN = ["YH00", "YH04", "YH10", "YH11", "YH14"]


def test_ridge_decodes_listeners_it_has_never_seen(real_data, tmp_path):
    manifest = real_data / "etard2019/manifest.toml"
    results = neurolit.run(manifest, "ridge", subjects=NEVER_SEEN, out=tmp_path, reports=False)
    group = results.group.set_index(["condition", "metric"])
    assert set(group.pool) == {93} and set(group.protocol) == {"zero-shot"}
    assert 0.61 < group.value["real", "rank_accuracy"] < 0.70  # the reference ridge has 0.646
    assert group.value["real", "p_rank_accuracy"] < 0.05
    assert results.summaries()[0]["noise at chance"].item() == "yes"
    assert [path.name for path in tmp_path.glob("models/*")] == ["pooled"]
