import pytest

from tests.support.monitoring import WatchedSiteDriver, serve_webhook


@pytest.fixture
def watched(site, tmp_path, cli):
    return WatchedSiteDriver(site(), tmp_path / "store", cli)


@pytest.fixture
def webhook():
    with serve_webhook() as server:
        yield server
