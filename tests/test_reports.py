import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil

import neurolit
from neurolit.reports.rendering import TEMPLATES


def papermill(folder, template, **parameters):
    flags = [text for name, value in parameters.items() for text in ("-p", name, str(value))]
    command = [
        Path(sys.executable).with_name("papermill"),
        TEMPLATES / f"{template}.ipynb",
        "report.ipynb",
    ]
    return subprocess.run([*command, *flags], cwd=folder, capture_output=True, text=True)


def test_plain_papermill_does_the_whole_job_and_keeps_the_id(small_study, tmp_path):
    done = papermill(
        tmp_path, "listener", manifest=small_study, subject="01", recipe="ridge", out="out"
    )
    assert done.returncode == 0, done.stderr
    results = pd.read_csv(tmp_path / "out/results.csv", dtype=str)
    assert set(results.subject) == {"01"} and set(results.protocol) == {"zero-shot", "transfer"}
    assert "<h1>Listener 01</h1>" in (tmp_path / "report.ipynb").read_text(encoding="utf-8")


def test_a_mistyped_parameter_is_an_error(small_study, tmp_path):
    done = papermill(tmp_path, "group", manifest=small_study, recipie="ridge")
    assert done.returncode and "Did you mean 'recipe'" in done.stderr
    assert not (tmp_path / "reports").exists()


def test_reports_keep_text_as_text_and_use_this_interpreter(small_study, tmp_path, monkeypatch):
    kernel = tmp_path / "jupyter/kernels/python3"
    kernel.mkdir(parents=True)
    foreign = {
        "argv": ["false", "{connection_file}"],
        "display_name": "Other",
        "language": "python",
    }
    (kernel / "kernel.json").write_text(json.dumps(foreign))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    names = {"01": "<script>{a}$\\x$", "02": "=SUM(1)/../../小王子"}
    table = pd.read_csv(small_study.parent / "trials.csv", dtype=str).replace({"subject": names})
    table.replace({"stimulus": {"story03": "<script>"}}).to_csv(
        tmp_path / "trials.csv", index=False
    )

    options = {"root": small_study.parent, "overrides": {"ica": True, "max_epochs": 1}}
    out = tmp_path / "deep" / "{out}"
    neurolit.run(tmp_path / "trials.csv", protocol="pooled", out=out, **options)

    pages = {path: path.read_text(encoding="utf-8") for path in tmp_path.rglob("*.html")}
    assert len(pages) == 3 and {path.parent for path in pages} == {out}
    for page in pages.values():
        assert "&lt;script&gt;" in page and "<script" not in page
        assert all(
            (out / link).exists() for link in re.findall(r'(?:href|src)="(?!data:|#)(.*?)"', page)
        )
    assert sum("Components removed by ICA" in page for page in pages.values()) == 2
    assert set(pd.read_csv(out / "results.csv").subject) == {names["01"], "'" + names["02"]}
    kernels = [
        child
        for child in psutil.Process().children(True)
        if "ipykernel" in " ".join(child.cmdline())
    ]
    assert not kernels

    written = {path: os.stat(path).st_mtime_ns for path in pages}
    neurolit.run(tmp_path / "trials.csv", protocol="pooled", out=out, **options)
    assert written == {path: os.stat(path).st_mtime_ns for path in pages}
