"""The HTML documents that load the front end: the app's pages, and the single-file offline report."""

import json
from base64 import b64encode
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from isal import igzip
from jinja2 import Environment, PackageLoader

from siteatlas.core.text import escape_unprintable

STATIC_DIRECTORY = Path(__file__).with_name("static")
BASE_POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
_MAX_UNCOMPRESSED_BYTES = 2 << 20
_SHARED_STYLESHEETS = ("base", "shell", "tree", "panels")
_MODULE_PATHS = sorted(STATIC_DIRECTORY.glob("js/*.js"))
_TEMPLATES = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True)


def render_app_page(script: str, stylesheet: str, attributes: Mapping[str, str | None]) -> str:
    """Return a page that loads `script` from the server. `attributes` are set on the root element."""
    stylesheets, modules = (*_SHARED_STYLESHEETS, stylesheet), [path.name for path in _MODULE_PATHS]
    template = _TEMPLATES.get_template("app.html")
    return template.render(
        title="siteatlas", script=script, stylesheets=stylesheets, modules=modules, attributes=attributes
    )


def render_offline_page(title: str, data: bytes) -> str:
    """Return a page that contains the front end and the JSON `data`, and whose policy forbids every request."""
    style = "".join((STATIC_DIRECTORY / f"css/{name}.css").read_text() for name in _SHARED_STYLESHEETS)
    # An import map embeds each module as a data URL. Those cannot resolve relative specifiers, so all become bare.
    modules = {f"viewer/{path.name}": path.read_text().replace('from "./', 'from "viewer/') for path in _MODULE_PATHS}
    urls = {name: _build_data_url("text/javascript", text) for name, text in modules.items()}
    integrity = {urls[name]: _hash_source(text) for name, text in modules.items()}
    import_map, entry_script = json.dumps({"imports": urls, "integrity": integrity}), 'import "viewer/report.js";'
    script_hashes = "' '".join([_hash_source(import_map), _hash_source(entry_script), *integrity.values()])
    is_large = len(data) > _MAX_UNCOMPRESSED_BYTES
    return _TEMPLATES.get_template("offline.html").render(
        {"gzip_base64": b64encode(igzip.compress(data, mtime=0)).decode()} if is_large else {"json": data.decode()},
        title=escape_unprintable(title),
        policy=f"{BASE_POLICY}; img-src data:; style-src '{_hash_source(style)}'; script-src '{script_hashes}'",
        icon_url=_build_data_url("image/svg+xml", (STATIC_DIRECTORY / "icon.svg").read_text()),
        style=style,
        import_map=import_map,
        entry_script=entry_script,
    )


def _build_data_url(media_type: str, text: str) -> str:
    return f"data:{media_type};base64,{b64encode(text.encode()).decode()}"


def _hash_source(text: str) -> str:
    return f"sha256-{b64encode(sha256(text.encode()).digest()).decode()}"
