import pytest

from hdfs_assets.doctor import checklist, estimate


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """So that no finding depends on how busy the machine is."""
    monkeypatch.setattr(estimate, "SCAN_SECONDS", 120)
    monkeypatch.setattr(checklist, "CHECK_SECONDS", 120)
