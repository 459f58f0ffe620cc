import os

import pytest
from hypothesis import settings
from support.paths import ROOT, SHARED_DIRECTORY

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=150)
settings.register_profile("thorough", deadline=None, max_examples=3000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture
def shared():
    """The directory of reference graphs and cases next to the checkout."""
    if not SHARED_DIRECTORY.is_dir():
        pytest.skip("../shared is absent")
    return SHARED_DIRECTORY


@pytest.fixture
def nhefs():
    return ROOT / "examples" / "nhefs"


@pytest.fixture
def write(tmp_path):
    def write_file(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write_file
