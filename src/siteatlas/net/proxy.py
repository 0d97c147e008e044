"""Select the proxy for a request. aiohttp's `trust_env` is not used: it would also send credentials from .netrc."""

import os
from contextlib import suppress
lazy from ipaddress import ip_address, ip_network
lazy from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from ada_url import URL

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.options import HttpOptions


class ProxySelector:
    def __init__(self, options: HttpOptions) -> None:
        self._proxies = {"all": _normalize_proxy_url(options.proxy)} if options.proxy else {}
        # urllib.request is slow to import, so it is used only if there is a variable to read.
        has_variable = options.proxy_from_environment and any(name.lower().endswith("_proxy") for name in os.environ)
        if has_variable and not options.proxy:
            self._proxies = getproxies_environment()

    def select_proxy(self, url: URL) -> str | None:
        proxy = self._proxies and (self._proxies.get(url.protocol[:-1]) or self._proxies.get("all"))
        return _normalize_proxy_url(proxy) if proxy and not self._is_bypassed(url) else None

    def _is_bypassed(self, url: URL) -> bool:
        """NO_PROXY holds host names, IP addresses and CIDR ranges. As in curl, a name is not resolved to match one."""
        if "no" not in self._proxies:
            return False
        entries = self._proxies["no"].replace(",", " ").split()
        for entry in entries:
            with suppress(ValueError):
                network = ip_network(entry.replace("[", "").replace("]", ""), strict=False)
                if ip_address(url.hostname.strip("[]")) in network:
                    return True
        names = ",".join(entry.removeprefix("*").rstrip(".") for entry in entries)
        host = f"{url.hostname.rstrip('.')}:{url.port or (443 if url.protocol == 'https:' else 80)}"
        return "*" in entries or bool(proxy_bypass_environment(host, {"no": names}))


def _normalize_proxy_url(proxy: str) -> str:
    if "://" in proxy and not proxy.lower().startswith(("http://", "https://")):
        raise SitemapError(Code.INVALID_INPUT, "the proxy must be an http:// or https:// URL; SOCKS is not supported")
    return proxy if "://" in proxy else f"http://{proxy}"
