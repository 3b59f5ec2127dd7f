import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=5000)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setitem(os.environ, "OPTIKIT_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session", autouse=True)
def no_outer_width():
    """A shell or pytest's own workers may set it, and output would then wrap."""
    os.environ.pop("COLUMNS", None)


@pytest.fixture
def shared_data():
    if not SHARED.is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """From an architecture's name to the folder of a tiny random model."""
    import tiny_models

    home = tmp_path_factory.mktemp("models")
    return lambda name: home / name if (home / name).exists() else tiny_models.save(name, home / name)
