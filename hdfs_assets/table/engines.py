"""Where tasks run: on this process's threads, or on Spark's executors."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol, TypeVar

from hdfs_assets.errors import ConfigError
from hdfs_assets.threads import DEFAULT_THREADS, concurrently

T = TypeVar("T")

# A job is told how many threads it may use. It yields None whenever it could be stopped, and
# then its result.
Job = Callable[[int], Generator[T | None, None, None]]


class Engine(Protocol):
    @property
    def slots(self) -> int:
        """How many jobs run at once."""

    def run(self, jobs: Sequence[Job[T]]) -> Generator[T, None, None]:
        """One result for each job, in any order."""


@dataclass(frozen=True)
class Threads:
    threads: int = DEFAULT_THREADS

    def __post_init__(self) -> None:
        if not 1 <= self.threads <= 256:
            raise ConfigError(f"threads must be between 1 and 256, and is {self.threads}.")

    @property
    def slots(self) -> int:
        return self.threads

    def run(self, jobs: Sequence[Job[T]]) -> Generator[T, None, None]:
        each = max(1, self.threads // max(1, len(jobs)))
        with closing(concurrently((job(each) for job in jobs), self.threads)) as items:
            yield from (item for item in items if item is not None)
