"""Find the configuration files of the project that a file of rules belongs to."""

import glob
from collections.abc import Iterator
from pathlib import Path

lazy from siteatlas.redirects.server_format import RuleSource

_MARKERS_BY_PLATFORM = {
    "netlify": ("netlify.toml", ".netlify"),
    "cloudflare-pages": ("wrangler.toml", "wrangler.json", "wrangler.jsonc", ".wrangler", "_routes.json", "_worker.js"),
}


def iter_project_directories(path: Path) -> Iterator[Path]:
    """Yield the directories above `path`, up to the repository's root or else the working directory.

    If it is under neither, the project is taken to be its directory and that directory's parent.
    """
    directories = list(path.absolute().parents)
    roots = (index for index, directory in enumerate(directories) if (directory / ".git").exists())
    fallback = directories.index(Path.cwd()) if Path.cwd() in directories else 1
    yield from directories[: next(roots, fallback) + 1]


def infer_platform(path: Path) -> str | None:
    """Return the host that the nearest configuration files name, or None if they name neither or both."""
    for directory in iter_project_directories(path):
        platforms = [
            platform
            for platform, markers in _MARKERS_BY_PLATFORM.items()
            if any((directory / marker).exists() for marker in markers)
        ]
        if platforms:
            return platforms[0] if len(platforms) == 1 else None
    return None


def read_netlify_toml(path: Path) -> RuleSource | None:
    """Return the `netlify.toml` of the project that `path` belongs to."""
    files = (directory / "netlify.toml" for directory in iter_project_directories(path))
    return next(filter(None, map(read_rule_source, files)), None)


def read_rule_source(path: Path) -> RuleSource | None:
    return RuleSource(path.read_text("utf-8-sig", "replace"), str(path)) if path.is_file() else None


def read_included_files(path: Path, pattern: str) -> list[str]:
    """Return the text of the files that an `include` in `path` names. None outside its directory is read."""
    directory = path.resolve().parent
    names = sorted(glob.glob(pattern, root_dir=directory)) if "\0" not in pattern else []  # noqa: PTH207 - It may be absolute.
    files = [(directory / name).resolve() for name in names]
    is_readable = all(file.is_relative_to(directory) and file.is_file() for file in files)
    return [file.read_text("utf-8-sig", "replace") for file in files] if is_readable else []
