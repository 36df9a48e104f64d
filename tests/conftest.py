"""The --require-all option, and shared fixtures. Those for the store use the toy presets."""

import os
import subprocess
import sys
import textwrap

import pytest

from attnindex import Index
from tests.support import toy
from tests.support.paths import ROOT

collect_ignore = [] if os.name == "nt" else ["test_windows.py"]


def pytest_addoption(parser):
    parser.addoption("--require-all", action="store_true", help="fail if any test is skipped")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--require-all") and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture
def silence(capfd, caplog, recwarn):
    """Fail a test that prints, logs or warns."""
    yield
    assert capfd.readouterr() == ("", "") and not caplog.get_records("call") and not recwarn.list


@pytest.fixture
def toy_path(tmp_path, monkeypatch):
    """The path at which to create an index, with the toy presets installed."""
    toy.install(monkeypatch.setattr)
    return tmp_path / "toy.attn"


@pytest.fixture
def toy_index(toy_path):
    with Index.open(toy_path) as index:
        yield index


class Script(subprocess.Popen):
    def line(self):
        return self.stdout.readline().strip()

    def finish(self):
        output, _ = self.communicate(timeout=120)
        assert self.returncode == 0, output
        return output.strip()


@pytest.fixture
def spawn(toy_path):
    """Run code in another process, in which `path`, `toy`, `Index`, `Store` and `attnindex` are defined."""
    scripts = []
    prelude = (
        "import os, sys, attnindex; from attnindex import Index; from tests.support import toy\n"
        "from attnindex.store import Store\n"
        "toy.install(); path = sys.argv[1]\n"
    )
    search_path = os.pathsep.join([str(ROOT), *sys.path])

    def start(code):
        script = Script(
            [sys.executable, "-u", "-c", prelude + textwrap.dedent(code), str(toy_path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1"},
        )
        scripts.append(script)
        return script

    yield start
    for script in scripts:
        with script:
            script.kill()
