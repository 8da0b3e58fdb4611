"""What pyproject.toml declares is what the package and the notebooks need."""

import json
import re
import tomllib
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, packages_distributions, requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def installed_with(requirement):
    """Return the distributions that pip installs for a requirement."""
    waiting, seen = [Requirement(requirement)], set()
    while waiting:
        wanted = waiting.pop()
        name = canonicalize_name(wanted.name)
        for extra in {"", *wanted.extras} - {extra for known, extra in seen if known == name}:
            seen.add((name, extra))
            with suppress(PackageNotFoundError):  # JupyterLab itself is not needed for the tests
                own = PROJECT["optional-dependencies"].get(extra, PROJECT["dependencies"])
                needs = map(Requirement, own if name == "neurolit" else requires(name) or ())
                waiting += [n for n in needs if not n.marker or n.marker.evaluate({"extra": extra})]
    return {name for name, _ in seen}


def test_the_lab_environment_has_all_that_the_notebooks_import():
    lab, homes = installed_with("neurolit[lab]"), packages_distributions()
    for path in [*ROOT.glob("nbs/*/*.ipynb"), *ROOT.glob("neurolit/templates/*.ipynb")]:
        cells = json.loads(path.read_bytes())["cells"]
        source = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
        for module in set(re.findall(r"(?m)^ *(?:from|import) (\w+)", source)) & set(homes):
            assert lab & set(map(canonicalize_name, homes[module])), f"{path.name}: {module}"
    assert "pytest" in lab - installed_with("neurolit")


def test_every_dependency_has_a_lower_bound():
    assert [each for each in PROJECT["dependencies"] if ">=" not in each.partition(";")[0]] == []
