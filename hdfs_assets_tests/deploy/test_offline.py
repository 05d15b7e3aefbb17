"""A whole export on a machine that has no Maven cache and can't reach Maven Central."""

import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hdfs_assets import jars
from hdfs_assets_tests.support import cli, events, load, query

pytestmark = pytest.mark.secure


@pytest.fixture
def export_with(source, hdfs_folder, tmp_path):
    load(source, events([1, 2]), [1, 2])
    base = {k: v for k, v in os.environ.items() if not k.startswith("HDFS_ASSETS_")}

    def run(**env):
        kudu = ["--table", source.name, "--masters", source.masters]
        env = base | {"M2_REPO": str(tmp_path / "m2")} | env
        return cli("export", hdfs_folder, *kudu, "--mode", "append", env=env)

    return run


def test_a_folder_filled_elsewhere_is_enough_and_a_changed_jar_is_refused(
    export_with, hdfs_folder, tmp_path
):
    folder = tmp_path / "jars"
    assert cli("jars", folder).returncode == 0
    done = export_with(HDFS_ASSETS_JARS=str(folder))
    assert done.returncode == 0, done.stderr
    assert not (tmp_path / "m2").exists()
    with (folder / jars.KUDU_CLIENT[0].file_name).open("ab") as jar:
        jar.write(b"\0")
    assert "Refused" in export_with(HDFS_ASSETS_JARS=str(folder)).stderr
    assert query(hdfs_folder, "SELECT count(*) FROM t") == [(20,)]


def test_a_mirror_is_enough(export_with, hdfs_folder, tmp_path):
    for jar, path in zip(jars.KUDU_CLIENT, jars.resolve(*jars.KUDU_CLIENT), strict=True):
        (tmp_path / "mirror" / jar.repository_path).parent.mkdir(parents=True)
        shutil.copy(path, tmp_path / "mirror" / jar.repository_path)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()
        done = export_with(HDFS_ASSETS_MAVEN_URL=f"http://127.0.0.1:{mirror.server_port}")
        mirror.shutdown()
    assert done.returncode == 0, done.stderr
    assert len(list((tmp_path / "m2").rglob("*.jar"))) == len(jars.KUDU_CLIENT)
    assert query(hdfs_folder, "SELECT count(*) FROM t") == [(20,)]
