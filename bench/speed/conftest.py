"""Options of the stage benchmarks."""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--data", type=Path, help="a folder of photos")
    parser.addoption("--index", type=Path, help="a large index of the default preset")
