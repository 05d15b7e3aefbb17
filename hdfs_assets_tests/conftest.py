import os
import signal
import uuid

import pytest

from hdfs_assets import KuduTable

pytest_plugins = ["hdfs_assets.sandbox.fixtures", "hdfs_assets_tests.spark_session"]

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
# A background job ignores Ctrl-C, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def source(kudu_masters):
    """A Kudu table that doesn't exist yet."""
    return KuduTable(f"t_{uuid.uuid4().hex}", masters=kudu_masters)


@pytest.fixture
def folder(tmp_path):
    return str(tmp_path / "table")


@pytest.fixture(params=["local", "hdfs"])
def anywhere(request):
    """A table's path, once in a local folder and once on HDFS."""
    return request.getfixturevalue("folder" if request.param == "local" else "hdfs_folder")
