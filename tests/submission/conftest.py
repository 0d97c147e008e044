import socket

import pytest


@pytest.fixture(autouse=True)
def block_real_services(monkeypatch, tmp_path):
    """No test here may look up a real host, or find the machine's own credentials."""
    resolve = socket.getaddrinfo

    def resolve_loopback_only(host, *arguments, **keywords):
        assert host in ("127.0.0.1", "localhost", None), f"a test looked up {host}"
        return resolve(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback_only)
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path / "no-gcloud"))
    for name in ("GOOGLE_APPLICATION_CREDENTIALS", "SITEATLAS_GOOGLE_TOKEN", "INDEXNOW_KEY"):
        monkeypatch.delenv(name, raising=False)
