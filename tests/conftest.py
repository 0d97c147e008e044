import os
from contextlib import ExitStack
from dataclasses import dataclass, field

import pytest
from hypothesis import HealthCheck, settings

from siteatlas.cli.main import run_command
from siteatlas.core.lazy_libraries import defer_library_imports
from tests.support.commands import CommandResult
from tests.support.scenarios import Reply, Scenario, serve_scenario

defer_library_imports()  # As the command line does, so that every test covers it.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def configure_environment():
    """Allow the loopback test servers, and remove the proxy and CI variables of the machine."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SITEATLAS_ALLOW_PRIVATE_NETWORKS", "1")
        for name in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("GITHUB_")]:
            patch.delenv(name)
        yield


@dataclass
class LoopbackSite:
    """A live loopback site. Routes may be changed at any time: text, bytes, a Reply, or a function of the headers."""

    url: str = ""
    routes: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)

    def get(self, target, default=None):
        route = self.routes.get(target, default)
        if isinstance(route, str):
            route = route.replace("{base}", self.url).encode()
        return Reply(route) if isinstance(route, bytes) else route


class _LoopbackScenario(Scenario):
    def build_routes(self, base_url):
        return self.build(base_url)


@pytest.fixture
def site():
    """`site({"/sitemap.xml": text})` starts a site. `{base}` in a text stands for its address."""
    with ExitStack() as stack:

        def start_site(routes=None):
            live = LoopbackSite(routes=dict(routes or {}))
            live.url = stack.enter_context(
                serve_scenario(_LoopbackScenario("live", "", lambda _: live), requests=live.requests)
            )
            return live

        yield start_site


@pytest.fixture
def cli(capfd):
    """Run a command in this process."""

    def run_cli(*arguments):
        capfd.readouterr()
        status = run_command(list(map(str, arguments)))
        return CommandResult(status, *capfd.readouterr())

    return run_cli


def pytest_make_parametrize_id(val, argname):
    """gzip data contains a timestamp, and xdist workers must collect identical test IDs."""
    return argname if isinstance(val, bytes) else None
