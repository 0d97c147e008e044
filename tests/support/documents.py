"""Builders of small sitemap documents and pages."""

from tests.support.scenarios import NS

SITE = "https://example.com"
EXTENSION_NS = (
    'xmlns:image="http://www.google.com/schemas/sitemap-image/1.1" '
    'xmlns:video="http://www.google.com/schemas/sitemap-video/1.1" '
    'xmlns:news="http://www.google.com/schemas/sitemap-news/0.9" xmlns:xhtml="http://www.w3.org/1999/xhtml"'
)


def build_entry(loc, children=""):
    """Return one `<url>` element. `loc` is XML text, and is prefixed with `SITE` if it starts with a slash."""
    return f"<url><loc>{SITE if loc.startswith('/') else ''}{loc}</loc>{children}</url>"


def build_urlset(*entries):
    """Return a sitemap with its root on line 1 and one entry on each further line. A path or URL becomes an entry."""
    lines = [build_entry(entry) if entry.startswith(("/", "http")) else entry for entry in entries]
    return "\n".join([f'<urlset xmlns="{NS}" {EXTENSION_NS}>', *lines, "</urlset>"])


def build_index(*locs):
    entries = "".join(f"<sitemap><loc>{loc.replace('&', '&amp;')}</loc></sitemap>\n" for loc in locs)
    return f'<sitemapindex xmlns="{NS}">\n{entries}</sitemapindex>'


def build_page(head="", body="<p>Tea</p>", title="Tea"):
    return f"<!doctype html><html><head><title>{title}</title>{head}</head><body>{body}</body></html>"


def write_files(directory, files):
    """Create `files`, a mapping from relative path to text or bytes, in `directory`, and return `directory`."""
    for name, content in files.items():
        (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


def list_paths(result):
    """Return the URLs of a scan or a document, without `SITE`."""
    return [loc.removeprefix(SITE) for loc in result.entries["loc"]]
