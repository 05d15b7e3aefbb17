"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from hdfs_assets import KuduTable
from hdfs_assets.sandbox import Sandbox
from hdfs_assets.sandbox.fixtures import require_kudu
from hdfs_assets.sandbox.payments import partitioning, payments

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def box():
    require_kudu()
    with Sandbox() as box:
        yield box


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_python_examples_run(page, box, tmp_path):
    source = KuduTable("fact_txn", masters=box.masters)
    source.write(pa.concat_tables(payments(day, 100) for day in range(7)), **partitioning(7))
    (tmp_path / "example.py").write_text("\n".join(examples(page)))
    env = os.environ | box.env | {"KUDU_MASTERS": box.masters, "HDFS_URL": box.hdfs_url}
    done = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    source.open().connection.client.deleteTable(source.name)
    box.hdfs.run("org.apache.hadoop.fs.FsShell", "-rm", "-r", "-f", "-skipTrash", "/data")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
