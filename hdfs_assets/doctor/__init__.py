"""Whether an export would work here, told within seconds and without changing any data."""

from hdfs_assets.doctor.checklist import Finding, examine

__all__ = ["Finding", "examine"]
