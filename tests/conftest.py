import os

import pytest
from digits import SMALL, write_digits

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers would otherwise fight over the cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def _cache(tmp_path_factory):
    """Tests share one feature cache, and leave the user's alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LABELCLEAN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """A folder of digits with planted errors, and the true label of each id."""
    root = tmp_path_factory.mktemp("digits") / "images"
    return root, write_digits(root)


@pytest.fixture(scope="session")
def finished(digits, tmp_path_factory):
    """A run on them at the default effort. Copy it before changing it."""
    import labelclean

    return labelclean.run(digits[0], tmp_path_factory.mktemp("finished") / "run", **SMALL)
