"""Both papers' studies from end to end, at a size that shows only that the parts fit."""

import re

import nbformat
import pandas as pd
import pytest
from example_data import planted_study

from neurolit.core.errors import InputError
from neurolit.evaluation.statistics import compare
from neurolit.features.toy_model import write_toy_model
from neurolit.papers import arms
from neurolit.papers.reproduce import reproduce, reproduction_jobs
from neurolit.reports.rendering import TEMPLATES
from neurolit.training.method import Method
from neurolit.training.methods import METHODS

TINY = {"width": 8, "depth": 1, "spatial_width": 8, "rate": 10, "ica": False, "noise_draws": 1}
TINY |= {"max_epochs": 1, "max_steps": 1, "batch_size": 8}


def broken(shape, settings):
    raise RuntimeError("<no such layer>")


def written(folder):
    files = [*folder.glob("report.*"), *folder.glob("runs/*/models/*/*")]
    return {path: path.stat().st_mtime_ns for path in files}


def test_cpsd_on_data_named_as_the_papers_with_one_broken_encoder(tmp_path, monkeypatch):
    study = planted_study("broderick2018", seconds=70)
    study.facts = study.facts.model_copy(update={"simulated": False})
    monkeypatch.setitem(METHODS, "vlaai", Method(broken))
    settings = TINY | {"window": 1}

    done = reproduce("cpsd", study, tmp_path, overrides=settings, subjects=["01", "03"])

    assert {arm.name for arm in arms.cpsd_arms()} - set(done.outcomes) == {"VLAAI"}
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.search(r"Failed:</b> vlaai: .*&lt;no such layer&gt;", page)
    assert "8 of 19 listeners" in page and "segments.window" in page
    links = set(re.findall(r'(?:href|src)="(?!data:|#)(.*?)"', page))
    assert links == {path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("[ft]*/*")}
    assert {f"figures/fig-{number}.pdf" for number in range(4, 10)} <= links

    rows = pd.read_csv(tmp_path / "results.csv", dtype={"subject": str})
    assert set(rows.pool) == {128} and set(rows.query("subject == '03'").arm) == {"Zero-shot"}
    means = rows.query("condition == 'real' and metric == 'top10'").groupby("arm").value.mean()
    main = pd.read_csv(tmp_path / "tables/table-2.csv").query("metric == 'top10'").set_index("arm")
    assert main["mean"]["DAPE"] == pytest.approx(means["DAPE"], abs=1e-5)
    assert main.published[["Random", "DAPE"]].tolist() == [0.076, 0.225]
    found = compare(tmp_path, by="arm", pairs=[("CPSD", "DAPE")])
    assert found.difference[0] == pytest.approx(means["CPSD"] - means["DAPE"])

    for name in ("figures/mine.pdf", "tables/table-2.csv"):
        (tmp_path / name).write_text("mine")
    (tmp_path / "report.html").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(f"{reproduce.__module__}.write_report", lambda _, page, *rest: page.touch())
        reproduce("cpsd", study, tmp_path, overrides=settings, subjects=["01", "03"])
    assert [path.read_text() for path in tmp_path.glob("[ft]*/*")] == ["mine", "mine"]

    before = written(tmp_path)
    reproduce("cpsd", study, tmp_path, overrides=settings, subjects=["01", "03"])
    assert written(tmp_path) == before
    with pytest.raises(InputError, match="--overwrite"):
        reproduce("cpsd", study, tmp_path, overrides=settings | {"width": 16})


def test_the_fusion_template_computes_what_it_shows(small_study, tmp_path, monkeypatch):
    names = ["BrainMagic, W2V, 3 s", "BrainMagic, GPT, 3 s", "BrainMagic, Concat, text"]
    some = [arm for arm in arms.fusion_arms() if arm.name in [*names, "VLAAI, GPT, 10 s"]]
    monkeypatch.setitem(arms.PAPERS, "fusion", lambda: some)
    words = pd.read_csv(small_study.parent / "stimuli/story01.tsv", sep="\t").word
    settings = TINY | {"tsss": False, "beam_width": 1, "proposals": 2, "bertscore_model": ""}
    settings["language_model"] = str(write_toy_model(tmp_path / "model", words))
    out = tmp_path / "out"

    jobs = reproduction_jobs("fusion", small_study, out, overrides=settings)
    assert jobs.out.nunique() == 3 and not out.exists()

    namespace, page = {}, ""
    for cell in nbformat.read(TEMPLATES / "reproduce-fusion.ipynb", 4).cells:
        if cell.cell_type == "code":
            exec(re.sub(r"(?m)^(report\.)", r"_shown = \1", cell.source), namespace)
            page += namespace.pop("_shown").data if "_shown" in namespace else ""
        if "parameters" in cell.metadata.get("tags", ()):
            line = " ".join(f"'{key}={value}'" for key, value in settings.items())
            namespace |= {"manifest": small_study, "out": out, "settings": line}

    assert list(namespace["report"].content.outcomes) == names
    assert "Simulated listeners" in page and "cannot run VLAAI, GPT, 10 s" in page
    assert "BrainMagic, 3 s: GPT &gt; W2V" in page
    top1, text = (pd.read_csv(out / f"tables/{name}.csv") for name in ("fig-4-top1", "table-1"))
    assert top1[["mean", "sem", "chance", "noise", "timing-only"]].notna().all(axis=None)
    assert text[["mean", "random-score", "mismatched", "timing-only", "p"]].notna().all(axis=None)
    assert text.published.isna().all() and len(top1) == len(text) == 2
    with pytest.raises(InputError, match="holds the fusion study"):
        reproduce("cpsd", small_study, out)
