"""pytest fixtures. Enable them with `pytest_plugins = ["hdfs_assets.sandbox.fixtures"]`."""

import os
import uuid
from collections.abc import Iterator

import pytest

from hdfs_assets.sandbox import Sandbox, kudu_unsupported


def require_kudu() -> None:
    """Skip the test where Kudu can't run. In CI fail it, so that no run passes by skipping.

    Example:
        def test_with_a_sandbox_of_its_own():
            require_kudu()
    """
    if reason := kudu_unsupported():
        if os.environ.get("CI"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)


@pytest.fixture(scope="session")
def sandbox() -> Iterator[Sandbox]:
    """One sandbox for the whole session: HDFS, and Kudu where it can run."""
    with Sandbox(kudu=kudu_unsupported() is None) as box:
        yield box


@pytest.fixture(scope="session")
def kudu_masters(request: pytest.FixtureRequest) -> str:
    """The masters of the session's Kudu."""
    require_kudu()
    box: Sandbox = request.getfixturevalue("sandbox")
    return box.masters


@pytest.fixture
def hdfs_folder(sandbox: Sandbox) -> str:
    """The URL of an HDFS folder that is this test's alone, and doesn't exist yet."""
    return f"{sandbox.hdfs_url}/tests/{uuid.uuid4().hex}/data"
