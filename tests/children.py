"""Run a function in a process of its own, which a test may kill or confine."""

import os
import sys

from test_notebooks import FORKS


def _enter(environment, folder, function, arguments):
    os.environ.update(environment)
    os.chdir(folder)
    sys.exit(function(*arguments))


def start(function, *arguments):
    process = FORKS.Process(
        target=_enter, args=(dict(os.environ), os.getcwd(), function, arguments)
    )
    process.start()
    return process


def exit_code(function, *arguments):
    process = start(function, *arguments)
    process.join()
    return process.exitcode
