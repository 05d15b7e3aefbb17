"""Finding a pandera model by a name such as `checks.py:Payments` or `finance.checks:Payments`."""

import runpy
from importlib import import_module
from typing import Any

from hdfs_assets.errors import ConfigError


def load_reference(reference: str, setting: str) -> Any:
    where, _, name = reference.rpartition(":")
    try:
        found = runpy.run_path(where) if where.endswith(".py") else vars(import_module(where))
        return found[name]
    except (OSError, ImportError, KeyError, ValueError, SyntaxError) as error:
        raise ConfigError(
            f"{setting} {reference} can't be loaded ({error!r}). Write it as checks.py:Payments."
        ) from None
