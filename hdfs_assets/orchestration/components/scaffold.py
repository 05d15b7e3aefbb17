"""The YAML that a new export starts from."""

from typing import Any

import dagster as dg
from pydantic import BaseModel


class Start(BaseModel):
    table: str = "impala::finance.fact_txn"
    path: str = "hdfs://nameservice1/data/finance/fact_txn"
    time_column: str | None = None
    start_date: str = "2025-01-01"

    def attributes(self) -> dict[str, Any]:
        """Daily if it has a time column, and else the whole table in each run."""
        found: dict[str, Any] = {"masters": "{{ env.KUDU_MASTERS }}", "table": self.table}
        found |= {"path": self.path, "mode": "overwrite"}
        if self.time_column:
            found["partitions_def"] = {"type": "daily", "start_date": self.start_date}
            found |= {"time_column": self.time_column, "partition_by": ["year", "month", "day"]}
        return found


class ExportScaffolder(dg.Scaffolder[Start]):
    @classmethod
    def get_scaffold_params(cls) -> type[Start]:
        return Start

    def scaffold(self, request: dg.ScaffoldRequest[Start]) -> None:
        dg.scaffold_component(request, request.params.attributes())
