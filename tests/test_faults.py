"""Each fault gives the right result or one clear error, and damages nothing."""

import ctypes
import errno
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import redirect_stderr
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from children import exit_code, start
from example_data import planted_study

import neurolit
from neurolit.cli.main import main
from neurolit.experiments.work import Work

UNSUPPORTED = 77


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A small study in files, its cache, and its results in `good`."""
    folder, rows = tmp_path_factory.mktemp("faults"), []
    (data := folder / "data").mkdir()
    for presentation in planted_study(seconds=30).presentations[:4]:
        trial, name = (
            presentation.trial,
            f"{presentation.trial.subject}_{presentation.trial.split}_raw.fif",
        )
        trial.recording.set_montage("biosemi64").save(data / name, verbose="ERROR")
        np.save(data / f"{trial.stimulus}.npy", trial.features)
        rows.append(
            (trial.subject, name, trial.stimulus, f"{trial.stimulus}.npy", 100, trial.split)
        )
    columns = ["subject", "recording", "stimulus", "features", "features_rate", "split"]
    pd.DataFrame(rows, columns=columns).to_csv(data / "trials.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        enter(folder, patch)
        assert run("good") == (0, [])
    return folder


def enter(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("NEUROLIT_CACHE_DIR", "cache")


@pytest.fixture(autouse=True)
def working_copy(original, tmp_path, monkeypatch):
    enter(shutil.copytree(original, tmp_path / "lab"), monkeypatch)


def run(out="out", *options):
    """Return the command's exit status and, if it fails, its lines from the error on."""
    command = ["run", "data/trials.csv", "--recipe", "ridge", "--set", "noise_draws=1"]
    with redirect_stderr(errors := io.StringIO()):
        status = main([*command, "--no-reports", "--out", out, *options])
    return status, errors.getvalue().partition("neurolit: ")[2].splitlines()


def succeeds(out="out", *options):
    assert run(out, *options) == (0, [])


def fails(message, out="out", *options):
    status, lines = run(out, *options)
    assert status == 1 and len(lines) == 1 and message in lines[0], lines


def tables(out):
    return [Path(out, name).read_text() for name in ("results.csv", "ranks.csv", "recipe.toml")]


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def edit_rows(**cells):
    table = pd.read_csv("data/trials.csv", dtype=str)
    table.assign(**cells).to_csv("data/trials.csv", index=False)


def die_before_rename(number):
    rename, renames = os.replace, count(1)

    def rename_or_die(*paths):
        if next(renames) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        rename(*paths)

    os.replace = rename_or_die
    succeeds()


def test_a_kill_at_any_moment():
    shutil.rmtree("cache")
    kills = 0
    while status := exit_code(die_before_rename, 8 + kills):
        assert status == -signal.SIGKILL and list(Path().rglob(".draft-*"))
        kills += 1
    assert kills > 3 and tables("out") == tables("good")
    assert not list(Path().rglob(".draft-*"))


def own_mounts():
    """Give this process mounts that no other sees, and that end with it."""
    new_user, new_mounts = 0x10000000, 0x20000  # from sched.h
    user, group, libc = os.getuid(), os.getgid(), ctypes.CDLL(None)
    if not hasattr(libc, "unshare") or libc.unshare(new_mounts | new_user * bool(user)):
        os._exit(UNSUPPORTED)
    if user:
        maps = {"setgroups": "deny", "uid_map": f"0 {user} 1", "gid_map": f"0 {group} 1"}
        for name, text in maps.items():
            Path("/proc/self", name).write_text(text)
    if subprocess.run(["mount", "--make-rprivate", "/"]).returncode:
        os._exit(UNSUPPORTED)


def mount(*arguments):
    subprocess.run(["mount", *arguments], check=True)


def with_own_mounts(function):
    if (status := exit_code(function)) == UNSUPPORTED:
        pytest.skip("this system gives a process no mounts of its own")
    assert status == 0


def fill_the_disk():
    own_mounts()
    Path("small").mkdir()
    mount("-t", "tmpfs", "-o", "size=4k", "tmpfs", "small")
    os.environ["NEUROLIT_CACHE_DIR"], places = "small/cache", set()
    for pages in count(2, 5):
        mount("-o", f"remount,size={4 * pages}k", "small")
        status, lines = run("small/out")
        if not status:
            break
        assert len(lines) == 1 and "no room on the disk" in lines[0], lines
        places |= {kind for kind in ("recordings", "models", "scores") if f"/{kind}/" in lines[0]}
    assert len(places) == 3 and tables("small/out") == tables("good"), places


def test_a_full_disk():
    with_own_mounts(fill_the_disk)


def read_only_data():
    own_mounts()
    mount("--bind", "-o", "ro", "data", "data")  # unlike a file's mode, this binds root too
    shutil.rmtree("cache")
    succeeds()
    assert tables("out") == tables("good")
    fails("cannot be written (Read-only file system). Choose another --out", "data/out")
    os.environ["NEUROLIT_CACHE_DIR"] = "data/cache"
    fails("Set another cache_dir", "other")


def test_a_read_only_data_folder():
    with_own_mounts(read_only_data)


def run_and_note_training(*options):
    train = Work.train

    def noted(work, job, checkpoint):
        with open("trained.txt", "a") as file:
            print(job.name, file=file)
        return train(work, job, checkpoint)

    Work.train = noted
    return run("out", *options)[0]


def at_once(*options):
    runs = [start(run_and_note_training, *each) for each in options]
    for each in runs:
        each.join()
    return sorted(each.exitcode for each in runs)


def test_two_runs_share_a_cache_and_a_folder():
    shutil.rmtree("cache")
    assert at_once([], []) == [0, 0] and tables("out") == tables("good")
    assert sorted(Path("trained.txt").read_text().split()) == sorted(os.listdir("good/models"))


def test_two_experiments_race_for_a_folder():
    assert at_once([], ["--set", "window=2"]) == [0, 1]
    results = neurolit.Results("out")
    window = results.experiment["labels"]["window"]
    for model in Path("out/models").iterdir():
        assert neurolit.load_model(model).blueprint.recipe.segments.window == window
    assert len(results.outcomes) == 4 and results.table.pool.unique() == [{2: 29, 3: 19}[window]]


def test_an_input_that_changed_since_it_was_cached():
    before = os.stat("data/test.npy")
    np.save("data/test.npy", np.load("data/test.npy")[::-1])
    os.utime("data/test.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    fails("another experiment", "good")
    succeeds()
    old, new = (
        neurolit.Results(out).table.query("condition == 'real' and metric == 'rank_accuracy'").value
        for out in ("good", "out")
    )
    assert old.mean() > 0.8 > 0.65 > new.mean()


@pytest.mark.parametrize(
    ("changed", "other"), [("test.npy", "train.npy"), ("01_test_raw.fif", "02_test_raw.fif")]
)
def test_an_input_that_changes_while_a_job_waits(changed, other):
    shutil.rmtree("cache")
    study, kept = neurolit.open_study("data/trials.csv"), Path("data", changed).read_bytes()
    shutil.copy(f"data/{other}", f"data/{changed}")
    with pytest.raises(neurolit.InputError, match=f"{changed} has changed"):
        neurolit.run(study, "ridge", out="out", reports=False)
    Path("data", changed).write_bytes(kept)
    succeeds()
    assert tables("out") == tables("good")


def truncate(paths, share):
    assert paths
    for path in paths:
        os.truncate(path, int(path.stat().st_size * share))


@pytest.mark.parametrize(("pattern", "share"), [("*.npy", 0.9), ("*.npy", 0), ("*.json", 0.5)])
def test_truncated_cache_entries(pattern, share):
    truncate(list(Path("cache").rglob(pattern)), share)
    succeeds()
    assert tables("out") == tables("good")


@pytest.mark.parametrize(
    "file",
    [
        "scores/transfer-01.json",
        "models/without-01/model.safetensors",
        "models/transfer-02/config.json",
        "results.csv",
    ],
)
def test_a_truncated_result_is_made_again(file):
    shutil.copytree("good", "out")
    truncate([Path("out", file)], 0.9)
    if file.startswith("models"):
        with pytest.raises(neurolit.InputError, match="damaged"):
            neurolit.load_model(Path("out", file).parent)
    untouched = Path("out/models/without-02/model.safetensors").stat().st_mtime_ns
    succeeds()
    assert tables("out") == tables("good")
    assert all(neurolit.load_model(folder) for folder in Path("out/models").iterdir())
    assert untouched == Path("out/models/without-02/model.safetensors").stat().st_mtime_ns


def test_a_truncated_record_is_refused_until_overwritten():
    truncate([Path("good/experiment.json")], 0.5)
    fails("experiment.json is damaged", "good")
    succeeds("good", "--overwrite")


@pytest.mark.parametrize(
    "file", ["experiment.json", "scores/transfer-01.json", "models/without-02/config.json"]
)
def test_a_newer_format_is_refused_and_kept(file):
    path = Path("good", file)
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    Path("good/scores/zero-shot-02.json").unlink()
    fails("has format 99", "good")
    assert path.read_text() == newer


def without_a_network():
    def unreachable(*arguments, **options):
        raise OSError(errno.ENETUNREACH, "Network is unreachable")

    socket.getaddrinfo = socket.socket.connect = unreachable
    time.sleep = lambda seconds: None
    model = ["--set", "target=wav2vec2", "--set", "wav2vec2_model=some/model"]
    fails("the model 'some/model' could not be loaded", "out", *model)


def test_no_network_when_a_model_is_needed():
    for name in ("train", "test"):
        noise = np.random.default_rng(len(name)).uniform(-1, 1, 30 * 8000)
        soundfile.write(f"data/{name}.wav", noise, 8000)
    edit_rows(audio=lambda table: table.stimulus + ".wav")
    assert exit_code(without_a_network) == 0 and not snapshot("out")


def test_another_experiments_results_are_not_overwritten_unasked():
    before = snapshot("good")
    fails("holds the results of another experiment", "good", "--set", "seed=1")
    fails("unknown encoder", "good", "--set", "encoder=none", "--overwrite")
    assert snapshot("good") == before
    Path("good/notes.txt").write_text("mine")
    succeeds("good", "--set", "seed=1", "--overwrite", "--subject", "01")
    assert sorted(os.listdir("good/models")) == ["transfer-01", "without-01"]
    assert set(pd.read_csv("good/results.csv").seed) == {1} and Path("good/notes.txt").exists()


def test_a_failed_job_loses_no_other_and_is_named(monkeypatch):
    train = Work.train

    def failing(work, job, checkpoint):
        if job.name == "without-01":
            raise neurolit.InputError("<no> room")
        return train(work, job, checkpoint)

    with monkeypatch.context() as patch:
        patch.setattr(Work, "train", failing)
        fails("the job 'train without-01' failed (3 more skipped): <no> room")
    from neurolit.reports.report_parts import Report, heading

    assert set(pd.read_csv("out/results.csv", dtype=str).subject) == {"02"}
    assert "train without-01: &lt;no&gt; room" in heading(Report(neurolit.Results("out"))).data
    succeeds()
    assert tables("out") == tables("good") and not neurolit.Results("out").failures


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"onset": "1e300"}, "past the end"),
        ({"onset": "-1e300"}, "before the start"),
        ({"delay": "1e9"}, "over 15 s"),
        ({"drift_ppm": "1e12"}, "over 1%"),
        ({"stimulus_start": "1e18"}, "past the stimulus's end"),
        ({"features_rate": "1e12"}, "between 1 and 200000"),
        ({"features": "long.npy", "features_rate": "1"}, "the limit is 24"),
        ({"words": "late.csv"}, "the 1 words end at"),
    ],
)
def test_absurd_sizes_in_a_manifest_are_refused_quickly(cells, message):
    np.save("data/long.npy", np.ones(2_000_000, np.int8))
    Path("data/late.csv").write_text("word,onset,offset\nend,1000000000000,1000000000001")
    edit_rows(**cells)
    began = time.process_time()
    status, lines = run()
    assert status == 1 and message in lines[-1] and time.process_time() - began < 3, lines


def test_too_many_rows_are_refused():
    Path("data/trials.csv").write_text("subject,recording\n" + "01,a.fif\n" * 100_001)
    fails("the limit is 100000")
