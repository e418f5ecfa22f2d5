import os
from pathlib import Path

import pytest

from gpviz.runtime.cache import configure_cache
from gpviz.runtime.executors import get_core_count
lazy from gpviz.models.registry import MODELS

TEST_DIRECTORY = Path(__file__).parent
MAX_WORKERS = 4


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_configure():
    """Limit BLAS to one thread in xdist workers and in the subprocesses that tests start."""
    for library in ("OPENBLAS", "OMP", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"


def pytest_xdist_auto_num_workers(config):
    """Use xdist workers for the whole suite only, since a single file or directory starts faster without them."""
    is_whole_suite = any(TEST_DIRECTORY.is_relative_to(Path(argument).resolve()) for argument in config.args)
    return min(get_core_count(), MAX_WORKERS) if is_whole_suite and get_core_count() > 1 else 0


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if "slow" in item.keywords])
        items[:] = [item for item in items if "slow" not in item.keywords]
    # Each directory runs on one worker, which shares its fixtures, cached results and compiled kernels.
    # The browser tests take longest, so they start first, with one Chromium and one server for each panel.
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))
    items.sort(key=lambda item: item.path.parent.name != "browser")


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    """Point tests and their subprocesses at a temporary cache directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPVIZ_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        configure_cache()
        yield


@pytest.fixture
def empty_cache(tmp_path):
    """An empty cache, for tests that count computations."""
    yield configure_cache(tmp_path / "cache")
    configure_cache()


@pytest.fixture(scope="session")
def real_data():
    """The directory that contains `panels/` and `formats/`."""
    directory = os.environ.get("GPVIZ_TEST_DATA")
    if not directory:
        pytest.skip("set GPVIZ_TEST_DATA to the directory of real panels")
    return Path(directory).resolve()


@pytest.fixture
def restore_models(monkeypatch):
    """Restore the model registry after the test."""
    monkeypatch.setattr(MODELS, "_entries", dict(MODELS._entries))
