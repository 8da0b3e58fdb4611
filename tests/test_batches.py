"""A batch gives the same results, wherever its jobs run and however often it is stopped."""

import logging
import os
import shutil
import signal
import subprocess
import sys

import pytest
from children import exit_code
from example_data import planted_study

import neurolit
from neurolit.experiments.scheduler import Experiment, run_batch
from neurolit.training.descent import Checkpoint

SMALL = {"target": "features", "ica": False, "rate": 20, "width": 8, "depth": 1, "max_epochs": 4}
SMALL |= {"spatial_width": 8, "batch_size": 8, "precision": "float32", "noise_draws": 1}


def batch(folder):
    """Two experiments that share a source model."""
    study = planted_study(seconds=30)
    recipes = {
        way: neurolit.load_recipe("cpsd", SMALL | {"start": way}) for way in ("corrca", "mean")
    }
    return [Experiment(study, recipes[way], "transfer", folder / way, ["01"]) for way in recipes]


def products(folder):
    files = [*folder.glob("*/*.csv"), *folder.glob("*/models/*/*.safetensors")]
    assert len(files) == 10
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert run_batch(batch(folder)) == []
    return products(folder)


def die_in_the_second_model(folder):
    offer, epochs = Checkpoint.offer, []

    def offer_or_die(self, state):
        epochs.append(self.path)
        if len(set(epochs)) == 2 and epochs.count(self.path) == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        offer(self, state)

    Checkpoint.offer = offer_or_die
    run_batch(batch(folder))


def test_a_killed_batch_goes_on_to_the_same_results(unbroken, tmp_path, caplog):
    assert exit_code(die_in_the_second_model, tmp_path) == -signal.SIGKILL
    finished = [*tmp_path.glob("*/scores/*"), *tmp_path.glob("*/models/*/*")]
    assert [path.stem for path in sorted(finished)] == ["config", "model", "zero-shot-01"]
    times = [path.stat().st_mtime_ns for path in finished]

    with caplog.at_level(logging.INFO, "neurolit"):
        assert run_batch(batch(tmp_path)) == []
    assert products(tmp_path) == unbroken
    assert times == [path.stat().st_mtime_ns for path in finished]
    assert caplog.text.count("Resuming from the checkpoint") == 1
    assert "Training without-01" not in caplog.text
    assert not list(tmp_path.glob("*/.checkpoints/*"))


def test_several_processes_give_the_same_results(tmp_path, monkeypatch):
    study, tables = planted_study(seconds=30), []
    for workers in ("1", "2"):
        monkeypatch.setenv("NEUROLIT_WORKERS", workers)
        tables.append(neurolit.run(study, "ridge", out=tmp_path / workers, reports=False).ranks)
    assert tables[0].equals(tables[1])


@pytest.mark.skipif(
    not os.environ.get("NEUROLIT_TEST_SLURM"), reason="NEUROLIT_TEST_SLURM=1 submits real jobs"
)
def test_slurm_gives_the_same_results(unbroken, tmp_path, monkeypatch):
    monkeypatch.setenv("NEUROLIT_CLUSTER", "slurm")
    assert run_batch(batch(tmp_path)) == []
    assert products(tmp_path) == unbroken
    assert len(list(tmp_path.glob("*/slurm/*/*_submission.sh"))) == 9
    assert not list(tmp_path.rglob("*.pkl"))


@pytest.mark.parametrize("options", ["--time=2:00:00 --cpus-per-task=4", "-t 2:00:00 -c4"])
def test_the_batch_script_has_the_options_and_a_refusal_is_clear(options, tmp_path, monkeypatch):
    limits = []
    monkeypatch.setattr(
        "submitit.core.utils.DelayedSubmission.set_timeout", lambda _, *given: limits.append(given)
    )
    for name in ("sbatch", "srun"):
        script = f'#!/bin/sh\ncp "$1" {tmp_path}/seen.sh\necho invalid partition >&2\nexit 1\n'
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("NEUROLIT_CLUSTER", "slurm")
    monkeypatch.setenv("NEUROLIT_SBATCH", f"--partition=gpu --gres=gpu:1 {options}")
    with pytest.raises(neurolit.InputError, match=r"SLURM refused a job.*invalid partition"):
        run_batch(batch(tmp_path))
    lines = (tmp_path / "seen.sh").read_text().splitlines()
    assert {"#SBATCH --partition=gpu", "#SBATCH --gres=gpu:1"} < set(lines)
    assert [line for line in lines if "--time" in line] == ["#SBATCH --time=2:00:00"]
    assert limits == [(120, 20)]  # what the job goes by, to tell a timeout from being pre-empted
    assert lines[-1].startswith("srun ") and "--cpus-per-task=4" in lines[-1]
    assert sys.executable in lines[-1] and not list(tmp_path.rglob("*.pkl"))


def test_a_finished_batch_imports_no_torch(small_study, tmp_path):
    options = ["run", str(small_study), "--recipe", "ridge", "--protocol", "pooled", "--no-reports"]
    neurolit.run(small_study, "ridge", "pooled", out=tmp_path / "first", reports=False)
    shutil.move(tmp_path / "first", tmp_path / "moved")
    code = "import sys; sys.modules['torch'] = None\n"
    code += "from neurolit.cli.main import main; sys.exit(main())"
    subprocess.run([sys.executable, "-c", code, *options, "--out", tmp_path / "moved"], check=True)
