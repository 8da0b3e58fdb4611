import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["NEUROLIT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["TQDM_DISABLE"] = "1"


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("NEUROLIT_TEST_DATA")):
        pytest.skip("NEUROLIT_TEST_DATA does not name the folder of real test data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def small_study(tmp_path_factory):
    """The manifest of two simulated listeners who hear three stories. Tests must not change it."""
    from neurolit import simulate

    folder = tmp_path_factory.mktemp("study") / "files"
    return simulate(folder, listeners=2, stories=3, minutes=0.6, snr=0.3)
