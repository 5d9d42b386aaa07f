import os
import signal
import sys
from pathlib import Path

import pytest
from planted import Ran

SHARED = Path(os.environ.get("FOURFOLD_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    return (yield from _without_crashes(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    return (yield from _without_crashes(item))


def _without_crashes(item):
    """A check that crashes finds nothing and bars a pass, which would satisfy many a test of a guard."""
    from fourfold.runner import execute

    errors = []

    def noting(**fields):
        if fields["status"] == "error":
            errors.append(f"{fields['id']}: {fields['reason']}")
        return make_run(**fields)

    make_run, execute.CheckRun = execute.CheckRun, noting
    try:
        outcome = yield
    finally:
        execute.CheckRun = make_run
    if errors and not item.get_closest_marker("check_error"):
        pytest.fail(f"a check ended in error; mark the test check_error if that is meant. {errors[0]}", pytrace=False)
    return outcome


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED.is_dir():
        reason = f"the real data is not at {SHARED}; set FOURFOLD_DATA to its folder"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return SHARED


@pytest.fixture(scope="session")
def adult(shared_data):
    """Training and test rows."""
    from adult import read

    return [read(shared_data / "tabular" / "adult", name) for name in ("adult.data", "adult.test")]


@pytest.fixture(scope="session")
def heart(shared_data):
    """Training and test rows."""
    from heart import read

    return read(shared_data / "tabular" / "heart")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command line in this process, in an empty folder."""
    from fourfold.cli.main import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.delenv("FOURFOLD_DEBUG", raising=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fourfold", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def terminal_interrupts():
    """A shell starts its background jobs with Ctrl-C ignored, and Python keeps it so."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
