"""The work that is sent to one worker, and the defaults of its limits."""

from collections.abc import Callable
from dataclasses import dataclass

from siteatlas.core.errors import Option, format_keyword
from siteatlas.core.options import MIB, Options
lazy from siteatlas.batch.filesystems import Storage
lazy from siteatlas.batch.sites import HostSites

DEFAULT_SITE_TIMEOUT = 600.0
DEFAULT_SITE_BYTES = 2048 * MIB
DEFAULT_IN_FLIGHT = 256
MAX_CONCURRENT_CRAWLS = 8
"""In one process. A crawl keeps its link graph in memory, outside the budget for downloads."""
type _Storage = Storage  # `--help` imports this module, and a field annotation would resolve the lazy import.
type _Hosts = list[HostSites]


@dataclass(frozen=True, repr=False)
class WorkerJob:
    hosts: _Hosts
    options: Options
    origins: list[str]
    """The first two origins of the list: enough to decide which origin `header` and `auth` are for."""
    site_timeout: float
    in_flight: int
    storage: _Storage
    staging_directory: str
    option_style: Callable[[Option], str] = format_keyword
    """How the messages of the worker spell an option."""


class WorkerLostError(Exception):
    """A worker exited before it finished its job. The partitions that it had written are intact."""
