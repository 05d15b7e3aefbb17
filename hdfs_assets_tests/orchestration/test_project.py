"""A user's own project, made and driven by Dagster's commands."""

import subprocess

import pytest

from hdfs_assets_tests.support import events, load, rows_by_day, shell_env

pytestmark = pytest.mark.slow


def test_a_scaffolded_export_is_checked_and_launched(source, hdfs_folder, tmp_path):
    load(source, events([1, 2, 3]), [1, 2, 3])
    project = tmp_path / "shop"
    env = shell_env(tmp_path) | {"PYTHONPATH": str(project / "src"), "KUDU_MASTERS": source.masters}

    def call(*command, cwd=project, ok=True):
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done.stdout + done.stderr

    call("create-dagster", "project", "shop", "--no-uv-sync", cwd=tmp_path)
    call(
        *("dg", "scaffold", "defs", "hdfs_assets.KuduExportComponent", "sales"),
        *("--table", source.name, "--path", hdfs_folder, "--time-column", "ts"),
    )
    file = project / "src/shop/defs/sales/defs.yaml"
    good = file.read_text()
    file.write_text(f"{good}\n---\n{good}\n  name: second\n  refresh: true\n")
    call("dg", "check", "defs")
    call("dg", "launch", "--assets", "data", "--partition-range", "2025-09-01...2025-09-02")
    assert rows_by_day(hdfs_folder) == {1: 10, 2: 10}

    file.write_text(good.replace("time_column", "time_colum"))
    assert "time_colum" in call("dg", "check", "defs", ok=False)
    file.write_text(good.replace("overwrite", "replace"))
    assert "Unknown save mode 'replace'" in call("dg", "check", "defs", ok=False)
