"""Build the wheel, install it outside the checkout, and use it from an empty folder.

The new environment gets the dependencies that the wheel declares, and theirs, and nothing else.
They are links to this environment's copies, which saves installing a gigabyte again.
"""

import ast
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import Distribution, distribution
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = {"neurolit": "neurolit", "data_manifests": "neurolit/data_manifests"}
OPTIONAL = {"submitit", "bert_score", "nltk"}  # from extras: clusters, and a benchmark


def run(*command, **options):
    """Run a command, and return what it printed. If it fails, print that and exit."""
    print("+", Path(command[0]).name, *command[1:], flush=True)
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def build(folder):
    """Build the wheel from a copy, so that nothing left by an earlier build gets in."""
    source = folder / "source"
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {
        f"{inside}/{path.relative_to(source / name).as_posix()}"
        for name, inside in PACKAGES.items()
        for path in (source / name).rglob("[!.]*.*")
        if ".ipynb_checkpoints" not in path.parts
    }
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source)
    (wheel,) = folder.glob("*.whl")
    with ZipFile(wheel) as archive:
        if missing := sorted(expected - set(archive.namelist())):
            sys.exit(f"The wheel lacks {', '.join(missing)}. List them in pyproject.toml.")
    return wheel


def dependencies(package):
    """Return the installed distributions that `package` needs, directly or not."""
    found, seen, waiting = {}, set(), [(package, "")]
    while waiting:
        package, extra = waiting.pop()
        for needed in map(Requirement, package.requires or ()):
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                each = distribution(needed.name)
                found[each.name] = each
                fresh = {(each.name, extra) for extra in ("", *needed.extras)} - seen
                seen |= fresh
                waiting += [(each, extra) for _, extra in fresh]
    return found.values()


def install(wheel, home):
    """Make an environment in `home` that holds the wheel and its dependencies."""
    venv.create(home, symlinks=True)
    run(sys.executable, "-m", "pip", "--python", home, "install", "--no-deps", wheel)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    (own,) = Distribution.discover(path=[str(site)])
    for each in dependencies(own):
        # Whole packages, and single files outside them, such as nbconvert's templates.
        for name in {path if path.parts[0] == ".." else path.parts[0] for path in each.files}:
            if not (link := Path(os.path.normpath(site / name))).exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(each.locate_file(name))
    return site


def imported(package):
    """Return the libraries that any module imports, even in a function that nothing here calls."""
    names = set()
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names |= {each.name for each in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names.add(node.module)
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names


def use(home, site, work):
    """Do a new user's first jobs in the folder `work`."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "NEUROLIT"))}
    variables |= {"NEUROLIT_CACHE_DIR": str(work / "cache"), "OMP_NUM_THREADS": "1"}
    options = {"cwd": work, "env": variables}
    find = (
        "import sys, importlib.util as u; print(*(n for n in sys.argv[1:] if not u.find_spec(n)))"
    )
    libraries = sorted(imported(site / "neurolit") - OPTIONAL)
    if absent := run(home / "bin/python", "-c", find, *libraries, **options).split():
        sys.exit(f"The package imports {', '.join(absent)}. Add them to its dependencies.")

    def neurolit(*arguments):
        return run(home / "bin/neurolit", *arguments, **options)

    neurolit("demo", "--out", "demo")
    neurolit("check", "demo/study/manifest.toml")
    neurolit(
        "run", "demo/study/manifest.toml", "--recipe", "ridge", "--subject", "01", "--out", "run"
    )
    run(
        home / "bin/python", "-c", "import neurolit as n; n.load_decoder('eeg-envelope')", **options
    )
    for page in ("demo/group.html", "run/group.html", "run/listener-01.html"):
        if "<img" not in (work / page).read_text(encoding="utf-8"):
            sys.exit(f"{page} has no figure.")
    if data := os.environ.get("NEUROLIT_TEST_DATA"):
        neurolit("check", "etard2019", "--root", Path(data, "etard2019").resolve())
    else:
        print("NEUROLIT_TEST_DATA is not set, so no built-in manifest is checked on its data.")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        home, work = Path(scratch, "environment"), Path(scratch, "work")
        work.mkdir()
        use(home, install(build(Path(scratch)), home), work)
    print("The wheel works.")
