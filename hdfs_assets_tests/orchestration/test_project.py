"""A user's own project, made and driven by Dagster's commands."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from hdfs_assets_tests.support import events, load, rows_by_day

pytestmark = pytest.mark.slow


def test_a_scaffolded_export_is_checked_and_launched(source, hdfs_folder, tmp_path):
    load(source, events([1, 2, 3]), [1, 2, 3])
    project, tools = tmp_path / "shop", Path(sys.executable).parent
    (tmp_path / "home").mkdir()
    env = os.environ | {
        "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(project / "src"),
        "KUDU_MASTERS": source.masters,
        "DAGSTER_HOME": str(tmp_path / "home"),
        "DG_CLI_CONFIG": str(tmp_path / "cli.toml"),
        "DAGSTER_DG_UPDATE_CHECK_ENABLED": "0",
        "COLUMNS": "200",
    }
    (tmp_path / "cli.toml").write_text("[cli.telemetry]\nenabled = false\n")
    (tmp_path / "home/dagster.yaml").write_text("telemetry:\n  enabled: false\n")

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
