"""Run every notebook, and hold the package to what the notebooks export."""

import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(
    p for p in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in p.parts
)

# Each notebook gets a fresh process, forked from one that has the slow imports behind it.
FORKS = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
FORKS.set_forkserver_preload(
    ["nbdev.test", "torch._dynamo", "mne.io", "pandas", "scipy.signal", "sklearn.decomposition",
     "matplotlib.pyplot", "transformers.modeling_utils", "pytest"]
)  # fmt: skip


def run_notebook(path, environment):
    from nbdev.test import test_nb

    os.environ.update(environment)
    passed, _ = test_nb(path, skip_flags=["slow", "notest"])
    sys.exit(not passed)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_notebook(path):
    process = FORKS.Process(target=run_notebook, args=(path, dict(os.environ)))
    process.start()
    process.join()
    assert process.exitcode == 0, f"See the error with: nbdev-test {path.relative_to(ROOT)}"


def modules(root):
    paths = [path for path in (root / "neurolit").rglob("*.py") if path.name != "_modidx.py"]
    return {path.relative_to(root).as_posix(): path.read_text(encoding="utf-8") for path in paths}


def test_package_is_what_the_notebooks_export(tmp_path):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=tmp_path, check=True)
    fresh, kept = modules(tmp_path), modules(ROOT)
    stale = sorted(name for name in fresh | kept if fresh.get(name) != kept.get(name))
    assert not stale, "Run `make export`, and delete modules that no notebook exports"


def test_each_module_has_one_notebook_in_its_own_folder():
    exported = []
    for path in NOTEBOOKS:
        cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
        source = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
        directives = set(re.findall(r"^#\s*\|\s*(\w+)", source, re.MULTILINE))
        assert directives <= {"default_exp", "export", "slow", "notest", "hide"}, path
        for module in re.findall(r"^#\| default_exp (\S+)", source, re.MULTILINE):
            assert module == "__init__" or module.startswith(path.parent.name[3:] + "."), path
            exported.append(module)
    assert len(exported) == len(set(exported))
