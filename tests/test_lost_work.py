"""No command destroys what the user made or changed, with or without `overwrite`."""

import json
import shutil
from pathlib import Path

import nbformat
import pytest

import neurolit
from neurolit.core.plugins import REGISTERED
from neurolit.experiments.scheduler import open_experiments
from neurolit.reports import rendering as reports

RELEASED = Path(__file__).parent / "released"
STUDY = RELEASED / "0.1.0/study"
SMALL = {"window": 1, "overlap": 0.0, "rate": 32, "noise_draws": 1}


def run(out, subjects="01", overwrite=False, reports=False, **settings):
    options = {"overrides": SMALL | settings, "reports": reports, "overwrite": overwrite}
    return neurolit.run(STUDY, "ridge", "pooled", subjects, out, **options)


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    named = {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
    return {name: content for name, content in named.items() if not name.startswith(".")}


def set_aside(folder):
    return {name.partition("/")[2]: it for name, it in contents(folder / "set-aside").items()}


def write(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"my {name}")
    return {name: f"my {name}".encode() for name in names}


def test_overwriting_deletes_the_runs_own_files_and_leaves_the_users_in_place(tmp_path):
    run(tmp_path, ["01", "02"])
    before = contents(tmp_path)
    neurolit.adapt(tmp_path / "models/pooled", STUDY, tmp_path / "models/anna", subject="02")
    neurolit.decode(tmp_path / "models/pooled", STUDY, tmp_path)
    shutil.copytree(tmp_path / "models/pooled", tmp_path / "models/best")
    write(tmp_path, ["group.xlsx", "listener-notes.ipynb", "scores/behaviour.csv", "failures/a.md"])
    mine = {name: content for name, content in contents(tmp_path).items() if name not in before}

    results = run(tmp_path, overwrite=True, seed=1)

    after = contents(tmp_path)
    text = mine.pop("text.csv")  # a run has a table of this name too
    assert mine.items() <= after.items() and set_aside(tmp_path) == {"text.csv": text}
    own = {name for name in after if name not in mine and not name.startswith("set-aside")}
    assert own == set(before) - {"scores/pooled-02.json"}
    assert set(results.table.subject) == {"01"} and set(results.table.seed) == {1}


def test_what_the_user_changed_is_set_aside_and_never_taken_for_a_new_result(tmp_path):
    run(tmp_path)
    model = {name: it for name, it in contents(tmp_path).items() if name.startswith("models")}
    mine = write(tmp_path, ["ranks.csv", "recipe.toml", "models/pooled/notes.txt"])
    run(tmp_path, overwrite=True, seed=1)
    assert set_aside(tmp_path) == mine | model
    assert neurolit.load_model(tmp_path / "models/pooled").blueprint.recipe.seed == 1


def test_an_edited_report_survives_a_new_listener(tmp_path, monkeypatch):
    def execute(template, parameters):
        return nbformat.v4.new_notebook(metadata={"papermill": {"input_path": ""}})

    monkeypatch.setattr(
        reports, "_write_all", lambda jobs: [reports._write(execute, *j) for j in jobs]
    )
    run(tmp_path, reports=True)
    mine = write(tmp_path, ["group.ipynb", "results.csv"])
    run(tmp_path, ["01", "02"], reports=True)
    assert set_aside(tmp_path) == mine
    mine |= write(tmp_path, ["listener-02.ipynb"])
    run(tmp_path, overwrite=True)
    assert set_aside(tmp_path) == mine and not list(tmp_path.glob("listener-*"))


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_overwriting_a_folder_without_receipts_destroys_nothing(release, tmp_path):
    old = contents(shutil.copytree(RELEASED / release / "results", tmp_path, dirs_exist_ok=True))
    mine = write(tmp_path, ["group.xlsx", "models/bert/weights.bin"])
    assert set(run(tmp_path, overwrite=True).table.protocol) == {"pooled"}
    assert set_aside(tmp_path) == old and mine.items() <= contents(tmp_path).items()


def test_another_programs_folder_is_refused(tmp_path):
    write(tmp_path, ["models/bert/weights.bin"])
    (tmp_path / "experiment.json").write_text(json.dumps({"task": "listening"}))
    before = contents(tmp_path)
    with pytest.raises(neurolit.InputError, match="not written by a run"):
        run(tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_saving_and_decoding_again_keep_what_was_changed(tmp_path):
    decoder = neurolit.load_decoder(RELEASED / "0.2.0/models/adapted")
    for _ in range(2):
        decoder.save(tmp_path / "model", overwrite=True)
    assert not set_aside(tmp_path / "model")
    edited = contents(tmp_path / "model") | write(tmp_path / "model", ["gain.csv"])
    decoder.save(tmp_path / "model", overwrite=True)
    assert set_aside(tmp_path / "model") == edited

    old = contents(shutil.copytree(RELEASED / "0.2.0/decoding", tmp_path / "decoding"))
    decoder.decode(STUDY, tmp_path / "decoding", overwrite=True)
    assert set_aside(tmp_path / "decoding") == old


ENCODER = """
from torch import nn
class Base(nn.Module):
    def forward(self, x, listeners):
        return self.layer(x) * gain()
class Mine(Base):
    def __init__(self, shape, settings):
        super().__init__()
        self.layer = nn.Conv1d(shape.sensors, shape.features, 1)
def gain():
    return 1
"""


def test_an_edited_encoder_gets_no_old_result_and_no_old_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setitem(REGISTERED, ("encoder", "mine"), None)
    recipe = neurolit.load_recipe("compact", SMALL | {"encoder": "mine", "max_epochs": 1})
    experiments, notebook = [neurolit.Experiment(STUDY, recipe, "pooled", tmp_path)], {}

    def checkpoint():
        ((output, tests),) = open_experiments(experiments, overwrite=True).items()
        return output.checkpoint(tests[0].model)

    for _ in range(2):  # running the same cells again is no edit
        exec(ENCODER, notebook)
        neurolit.register_encoder("mine", notebook["Mine"])
        assert neurolit.run_batch(experiments) == []
    before = checkpoint()
    exec("def gain(): return -1", notebook)
    with pytest.raises(neurolit.InputError, match="another experiment"):
        neurolit.run_batch(experiments)
    assert checkpoint() != before
