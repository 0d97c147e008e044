"""One `ServerFormat` per server."""

from siteatlas.core.errors import Code, SitemapError
from siteatlas.redirects import SERVERS
lazy from siteatlas.redirects.server_format import ServerFormat
lazy from siteatlas.redirects.servers.apache import APACHE
lazy from siteatlas.redirects.servers.cloudflare_bulk import CLOUDFLARE_BULK
lazy from siteatlas.redirects.servers.cloudflare_pages import CLOUDFLARE_PAGES
lazy from siteatlas.redirects.servers.netlify import NETLIFY
lazy from siteatlas.redirects.servers.nginx import NGINX
lazy from siteatlas.redirects.servers.vercel import VERCEL


def get_server_format(server: str) -> ServerFormat:
    """Return the format for one of `SERVERS`. Only its module is imported."""
    match server:
        case "nginx":
            return NGINX
        case "apache":
            return APACHE
        case "netlify":
            return NETLIFY
        case "cloudflare-pages":
            return CLOUDFLARE_PAGES
        case "cloudflare-bulk":
            return CLOUDFLARE_BULK
        case "vercel":
            return VERCEL
    raise SitemapError(Code.INVALID_INPUT, f"no format {server!r}: choose from {', '.join(SERVERS)}")
