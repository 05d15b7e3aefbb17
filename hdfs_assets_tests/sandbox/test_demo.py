import re
import signal
import subprocess
import sys

import dagster as dg
import psutil
import pytest

from hdfs_assets.sandbox.demo import demo
from hdfs_assets.sandbox.fixtures import require_kudu
from hdfs_assets_tests.support import cli, query, rows_by_day

pytestmark = pytest.mark.slow

WEEK = [f"2025-09-0{number}" for number in range(1, 8)]


def running_in(folder):
    found = psutil.process_iter(["cwd"])
    return [one for one in found if (one.info["cwd"] or "").startswith(str(folder))]


def test_the_demo_runs_twice_and_the_sandbox_serves_its_data(tmp_path):
    require_kudu()
    folder = tmp_path / "a box"
    for _ in range(2):
        done = cli("demo", "--folder", folder, cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
        days = re.findall(r"^(\S+) +25,000 .* passed: schema, row_count, file_h", done.stdout, re.M)
        assert days == [*WEEK, "2025-09-02", "2025-09-05"]
        assert f"sandbox --ui --folder '{folder}'" in done.stdout
        assert running_in(folder) == []
    with dg.DagsterInstance.from_config(str(folder / "dagster")) as instance:
        assert [run.is_success for run in instance.get_runs()] == [True] * 6

    command = [sys.executable, "-m", "hdfs_assets.cli", "sandbox", "--folder", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while "Ready" not in said and (line := process.stdout.readline()):
                said += line
            table = re.search("HDFS_URL=(.*)", said)[1] + "/data/finance/fact_txn"
            assert rows_by_day(table) == dict.fromkeys(range(1, 8), 25_000)
            first = "SELECT status FROM t WHERE day = '02' ORDER BY event_ts LIMIT 3"
            assert query(table, first) == [("refunded",)] * 3
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    assert running_in(folder) == []


def test_without_kudu_the_demo_writes_generated_rows(tmp_path):
    [days] = demo(tmp_path, print, kudu=False)
    assert [(one.day, one.rows, one.checks) for one in days] == [
        (day, 25_000, {"schema": True}) for day in WEEK
    ]
