import time

import pytest
from hdfs_native import Client

from hdfs_assets.sandbox import Sandbox
from hdfs_assets.sandbox.fixtures import require_kudu
from hdfs_assets_tests.sandbox.clients import (
    SHELL,
    assert_kudu_calls_no_cloud,
    assert_on_loopback,
    java_kudu,
    kudu_keys,
    native_hdfs,
)

pytestmark = pytest.mark.secure
SECRET = "a row that must not reach the disk as it is"


def blocks(box):
    return b"".join(path.read_bytes() for path in box.hdfs.datanodes[0].home.rglob("blk_*"))


def test_ha_hands_over_from_a_live_namenode_and_from_a_dead_one():
    with Sandbox(kudu=False, ha=True) as box:
        assert box.hdfs_url == "hdfs://nameservice1"
        client = Client(box.hdfs_url, config_dir=box.env["HADOOP_CONF_DIR"])
        client.mkdirs("/first")
        box.hdfs.activate(1)
        states = box.hdfs.run("org.apache.hadoop.hdfs.tools.DFSHAAdmin", "-getAllServiceState")
        assert states.split()[1::2] == ["standby", "active"]
        client.mkdirs("/second")
        box.hdfs.namenodes[1].kill()
        box.hdfs.activate(0)
        with client.create("/third") as file:
            file.write(b"3")
        box.hdfs.namenodes[1].start()
        box.hdfs.activate(1)
        assert [each.path for each in client.list_status("/")] == ["/first", "/second", "/third"]
        assert client.read("/third").read() == b"3"
        assert_on_loopback(box)


def test_three_kudu_nodes_survive_the_loss_of_the_leader_and_a_tablet_server():
    require_kudu()
    with Sandbox(hdfs=False, kudu_nodes=3) as box:
        assert kudu_keys(box, "t", 2) == {"keys": [0, 1], "replicas": 3}
        leader, tablet_server = box.kudu.leader_master(), box.kudu.tablet_servers[0]
        leader.kill()
        tablet_server.kill()
        assert box.kudu.leader_master() is not leader
        assert kudu_keys(box, "t", 3)["keys"] == [0, 1, 2]
        leader.start()
        tablet_server.start()
        assert kudu_keys(box, "u", 1) == {"keys": [0], "replicas": 3}
        assert_on_loopback(box)


def test_kerberos_admits_a_keytab_or_a_ticket_and_nobody_else(tmp_path):
    require_kudu()
    with Sandbox(kerberos=True) as box:
        assert "server requires authentication" in java_kudu(box, "t", 1).stderr
        assert "No Kerberos credentials" in native_hdfs(box, "/a", "text").stderr
        with pytest.raises(OSError, match="disconnected"):
            Client(box.hdfs_url, config_dir=str(tmp_path)).mkdirs("/a")
        assert "SIMPLE authentication is not enabled" in box.hdfs.namenodes[0].log.read_text()

        login = box.kdc.principal, box.kdc.keytab
        assert kudu_keys(box, "t", 1, *login)["keys"] == [0]
        assert native_hdfs(box, "/a", "text", *login).stdout == "text etl\n"

        box.kdc.kinit(tmp_path / "cache")
        env = {"KRB5CCNAME": f"FILE:{tmp_path / 'cache'}"}
        assert kudu_keys(box, "t", 2, env=env)["keys"] == [0, 1]
        assert native_hdfs(box, "/b", "text", env=env).stdout == "text etl\n"
        assert_on_loopback(box)


def test_a_short_ticket_stops_working():
    require_kudu()
    with Sandbox(hdfs=False, kerberos=True, ticket_seconds=2) as box:
        box.kdc.kinit()
        time.sleep(3)
        assert "server requires authentication" in java_kudu(box, "t", 1).stderr


def test_a_zone_holds_ciphertext():
    with Sandbox(kudu=False, kms=True) as box:
        box.hdfs.create_zone("/secure/zone")
        assert native_hdfs(box, "/secure/zone/a", SECRET).stdout.startswith(SECRET)
        assert native_hdfs(box, "/plain", "in the open").returncode == 0
        assert box.hdfs.run(SHELL, "-cat", "/secure/zone/a") == SECRET
        assert b"in the open" in blocks(box)
        assert SECRET.encode() not in blocks(box)
        assert_on_loopback(box)


def test_all_options_work_together_and_after_a_new_start(tmp_path):
    require_kudu()
    options = {"ha": True, "kudu_nodes": 3, "kerberos": True, "kms": True, "ticket_seconds": 60}
    with Sandbox(tmp_path / "a folder", **options) as box:
        login = box.kdc.principal, box.kdc.keytab
        box.hdfs.create_zone("/zone")
        assert native_hdfs(box, "/zone/a", SECRET, *login).stdout == f"{SECRET} etl\n"
        assert kudu_keys(box, "t", 2, *login) == {"keys": [0, 1], "replicas": 3}
        assert_on_loopback(box)
        assert_kudu_calls_no_cloud(box)
    with Sandbox(tmp_path / "a folder", **options) as box:
        box.hdfs.namenodes[0].kill()
        box.hdfs.activate(1)
        box.kdc.kinit()
        assert kudu_keys(box, "t", 0)["keys"] == [0, 1]
        assert native_hdfs(box, "/zone/b", SECRET).stdout == f"{SECRET} etl\n"
        assert box.hdfs.run(SHELL, "-cat", "/zone/a") == SECRET
        assert SECRET.encode() not in blocks(box)
