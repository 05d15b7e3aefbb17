"""Save modes."""

import re
from enum import StrEnum

from hdfs_assets.errors import ConfigError


class Mode(StrEnum):
    APPEND = "append"
    OVERWRITE = "overwrite"
    OVERWRITE_TABLE = "overwrite_table"
    ERROR_IF_EXISTS = "error_if_exists"
    IGNORE = "ignore"

    @classmethod
    def parse(cls, text: str) -> "Mode":
        """Any spelling that a user would type: `Overwrite`, `ErrorIfExists`, Spark's `error`."""
        letters = re.sub(r"^savemode|[^a-z]", "", str(text).strip().lower())
        known = {mode.replace("_", ""): mode for mode in cls} | {"error": cls.ERROR_IF_EXISTS}
        if letters not in known:
            raise ConfigError(f"Unknown save mode {text!r}. Use one of {', '.join(cls)}.")
        return known[letters]
