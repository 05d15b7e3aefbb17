"""Finding the exports that a YAML file or a whole project defines."""

from dataclasses import dataclass
from pathlib import Path

import dagster as dg
import yaml

from hdfs_assets.errors import ConfigError
from hdfs_assets.kudu.table import KuduTable
from hdfs_assets.orchestration import components, internals, settings
from hdfs_assets.orchestration.components.base import TableComponent
from hdfs_assets.orchestration.components.export import KuduExportComponent
from hdfs_assets.orchestration.keys import Key
from hdfs_assets.partitions.scope import Slice
from hdfs_assets.table.hdfs_table import HdfsTable
from hdfs_assets.table.modes import Mode


@dataclass(frozen=True)
class FoundExport:
    """`slices` holds the rows of the latest partition, if there is one."""

    name: str
    source: KuduTable
    table: HdfsTable
    mode: Mode
    slices: tuple[Slice, ...]


def exports_in(path: str | Path) -> list[FoundExport]:
    """The exports of a `defs.yaml`, or of the project in a folder. Connects to nothing.

    Example:
        for one in exports_in("src/finance/defs/fact_txn/defs.yaml"):
            print(one.name, one.source.name, one.table.url)
    """
    path = Path(path).resolve()
    if not path.exists():
        raise ConfigError(f"There is no {path}. Give a defs.yaml, or a project's folder.")
    try:
        found = _of_project(path) if path.is_dir() or _in_project(path) else components_in(path)
    except ConfigError:
        raise
    except Exception as error:  # loading runs the project's own code, which can raise anything
        cause = error.__cause__ or error
        raise ConfigError(f"The definitions in {path} don't load: {cause}") from error
    return [_latest(one) for one in found if isinstance(one, KuduExportComponent)]


def components_in(file: Path) -> list[TableComponent]:
    """Our components in a YAML file that stands alone, outside any project."""
    found = []
    try:
        for document, context in internals.yaml_documents(file):
            package, _, name = str((document or {}).get("type")).rpartition(".")
            if package.split(".")[0] == "hdfs_assets":
                if name not in components.__all__:
                    raise ConfigError(f"{file}: type {name!r} is none of {components.__all__}.")
                kind = getattr(components, name)
                model = settings.validated(kind.model(), document.get("attributes"), str(file))
                found.append(kind.resolve_from_model(context, model))
    except (yaml.YAMLError, UnicodeError) as error:
        raise ConfigError(f"{file} is not YAML: {error}") from None
    return found


def _in_project(file: Path) -> bool:
    """Only there do its templates have the project's variables."""
    named = file.name == "defs.yaml" and "defs" in file.parent.parts
    return named and internals.discover_config_file(file.parent) is not None


def _of_project(path: Path) -> list[TableComponent]:
    tree = dg.ComponentTree.for_project(path if path.is_dir() else path.parent)
    found = tree.get_all_components(KuduExportComponent)
    return [one for one in found if one.file and one.file.is_relative_to(path)]


def _latest(component: KuduExportComponent) -> FoundExport:
    export = component.export
    # Dynamic keys are in the deployment's database, so here there are none.
    with dg.DagsterInstance.ephemeral() as instance:
        [key] = export.fitted(export.keys.all(instance)[-1:] or [Key()])
    source, table = export.at(key) if key.name else (export.source, export.table)
    return FoundExport(export.name, source, table, export.mode, (key.rows,) if key.rows else ())
