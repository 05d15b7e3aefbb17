"""The example code location. `hdfs-assets sandbox --ui` opens it on a real Kudu and HDFS."""

import warnings
from pathlib import Path

import dagster as dg

from hdfs_assets import defs as folder


@dg.definitions
def defs() -> dg.Definitions:
    # Not `load_from_defs_folder`, which needs a pyproject.toml, and a wheel has none.
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        warnings.simplefilter("ignore", dg.PreviewWarning)  # of Dagster's own calls
        return dg.ComponentTree.from_module(folder, Path(__file__).parents[1]).build_defs()
