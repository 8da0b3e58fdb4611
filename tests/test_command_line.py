import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from neurolit.cli.main import main


def test_demo_downloads_nothing_and_names_its_report(tmp_path):
    done = subprocess.run(
        [Path(sys.executable).with_name("neurolit"), "demo"],
        cwd=tmp_path,
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "no-models")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    report = tmp_path / done.stdout.splitlines()[-1].removeprefix("Open the report: ")
    assert "Simulated listeners" in report.read_text(encoding="utf-8")
    results = pd.read_csv(report.parent / "results.csv").query("metric == 'rank_accuracy'")
    means = results.groupby("condition").value.mean()
    assert means["real"] > 0.85 and abs(means[["shifted", "noise"]] - 0.5).max() < 0.05

    page = tmp_path / done.stdout.partition("Open the page: ")[2].splitlines()[0]
    (found,) = pd.read_csv(page.with_name("passages.csv")).itertuples()
    assert found.stimulus in found.recording and f"heard {found.stimulus} from" in done.stdout
    assert "Simulated listeners" in page.read_text(encoding="utf-8")


def set_cell(column, value):
    def change(table):
        table.loc[1, column] = value

    return change


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (set_cell("recording", "gone_raw.fif"), [], "row 3: .*gone_raw.fif does not exist"),
        (set_cell("onset", "5000"), [], "row 3: onset 5000 s is past the end"),
        (set_cell("onset", "trigger:7"), [], "row 3: the recording has no trigger 7"),
        (set_cell("onsett", "1"), [], "unknown column 'onsett'. Did you mean 'onset'"),
        (None, ["--set", "training.epochs=3"], "unknown setting 'training.epochs'"),
        (None, ["--set", "encoder=magic"], "unknown encoder 'magic'"),
        (None, ["--set", "window=100"], "--set window=SECONDS"),
        (None, ["--recipe", "cspd"], "Did you mean 'cpsd'"),
        (None, ["--subject", "1"], "unknown listener '1'. Did you mean '01'"),
        (None, ["--protocol", "zero"], "unknown protocol"),
    ],
)
def test_bad_input_gets_one_message_before_training(
    small_study, tmp_path, capsys, change, options, message
):
    table = pd.read_csv(small_study.parent / "trials.csv", dtype=str)
    if change:
        change(table)
    table.to_csv(tmp_path / "trials.csv", index=False)
    study = [str(tmp_path / "trials.csv"), "--root", str(small_study.parent)]
    assert main(["run", *study, "--out", str(tmp_path / "out"), *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert pd.Series([line]).str.contains(message).item(), line
    assert not list(tmp_path.glob("out/*"))


def test_a_run_from_the_cache_needs_no_mne(small_study, tmp_path):
    options = ["run", str(small_study), "--no-reports", "--set", "max_epochs=2", "--out"]
    assert main([*options, str(tmp_path / "first")]) == 0
    absent = [
        "mne",
        "mne_bids",
        "sklearn",
        "soundfile",
        "soxr",
        "matplotlib",
        "papermill",
        "gensim",
    ]
    code = f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
    code += "from neurolit.cli.main import main; sys.exit(main())"
    subprocess.run([sys.executable, "-c", code, *options, tmp_path / "again"], check=True)
    first, again = ((tmp_path / name / "ranks.csv").read_text() for name in ("first", "again"))
    assert first == again  # one seed gives one result, in another process too
