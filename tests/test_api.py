"""The public names: that they are complete and documented, and that they are enough."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args, get_type_hints

import pandas as pd
import pytest

import neurolit

ROOT = Path(__file__).parents[1]
PUBLIC = {name: getattr(neurolit, name) for name in neurolit.__all__}
FUNCTIONS = [each for each in PUBLIC.values() if inspect.isfunction(each)]
FUNCTIONS += [
    each
    for owner in (neurolit.Decoder, neurolit.Study, neurolit.Results, neurolit.Page)
    for name, each in inspect.getmembers(owner, inspect.isfunction)
    if not name.startswith("_")
]


def types_in(hint):
    return [hint, *(each for inner in get_args(hint) for each in types_in(inner))]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda each: each.__qualname__)
def test_a_function_returns_one_type_and_it_is_public(function):
    hint = get_type_hints(function)["return"]
    ours = [each for each in types_in(hint) if each.__module__.startswith("neurolit")]
    assert set(ours) <= set(PUBLIC.values()) and " | " not in str(hint)


def test_an_argument_has_one_spelling():
    names = {name for each in FUNCTIONS for name in inspect.signature(each).parameters}
    assert not names & {"report", "override", "settings", "output", "study", "force"}
    assert {"reports", "overrides", "out", "manifest", "overwrite"} <= names


@pytest.mark.parametrize("name", PUBLIC)
def test_a_name_has_a_numpy_docstring_with_an_example(name):
    text = inspect.cleandoc(PUBLIC[name].__doc__)
    assert re.search(r"\n(Parameters|Attributes)\n-{10}\n", text)
    example = text.partition("\nExamples\n--------\n>>> ")[2]
    compile(example.replace("\n>>> ", "\n"), name, "exec")
    assert example and set(re.findall(r"neurolit\.(\w+)", example)) <= set(PUBLIC)


@pytest.mark.parametrize(
    "path",
    sorted([*ROOT.glob("nbs/00_guide/*.ipynb"), *ROOT.glob("neurolit/templates/*.ipynb")]),
    ids=lambda path: path.stem,
)
def test_tutorials_and_templates_use_only_public_names(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    used = set(re.findall(r"(?:\bneurolit\.|from neurolit import )(\w+)", code))
    assert used and used <= set(PUBLIC)


PLUGINS = """
import os

import numpy as np
from torch import nn


class Filter(nn.Conv1d):
    def __init__(self, shape, settings, taps):
        super().__init__(shape.sensors, shape.features, taps, padding="same")

    def forward(self, x, listeners):
        return super().forward(x)


def loudness(samples, rate, power):
    open(f"computed-by-{os.getpid()}", "w").close()
    hop = round(16_000 / rate)
    return (np.abs(samples[: len(samples) // hop * hop]) ** power).reshape(-1, hop).mean(axis=1)
"""


def test_plugins_with_options_run_from_the_command_line_in_workers(
    small_study, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEUROLIT_WORKERS", "2")
    Path("lab_plugins.py").write_text(PLUGINS)
    settings = "encoder=lab_plugins:Filter encoder.options.taps=21 target=lab_plugins:loudness"
    settings += " target.options.power=0.5 max_epochs=5 noise_draws=1"
    command = [Path(sys.executable).with_name("neurolit"), "run", small_study, "--recipe=compact"]
    command += ["--protocol=pooled", "--out=out", "--no-reports", "--subject=01"]
    process = subprocess.Popen([*command, *(f"--set={each}" for each in settings.split())])
    assert process.wait() == 0
    (marker,) = Path().glob("computed-by-*")
    assert marker.name != f"computed-by-{process.pid}"
    real = pd.read_csv("out/results.csv").query("condition == 'real' and metric == 'rank_accuracy'")
    assert real.value.item() > 0.6
    monkeypatch.syspath_prepend(tmp_path)
    assert neurolit.load_model("out/models/pooled").encoder.kernel_size == (21,)
