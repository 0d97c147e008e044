"""Assemble and start the server."""

import asyncio
import json
import mimetypes
import socket
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import uvicorn
from fastapi import FastAPI, Request, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.security import APIKeyQuery, HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from siteatlas.core.errors import SitemapError
from siteatlas.core.version import __version__
from siteatlas.trees.viewer.pages import STATIC_DIRECTORY, render_app_page
from siteatlas.web.errors import ApiError, handle_exception
from siteatlas.web.guard import GuardMiddleware, is_cross_site
from siteatlas.web.requests import describe_options
from siteatlas.web.routes import exports, jobs, lookups, redirects, results
from siteatlas.web.schemas import ErrorResponse
from siteatlas.web.settings import ServerSettings
from siteatlas.web.store import ItemStore

_DESCRIPTION = """Find, read, compare and audit sitemaps.

A success is `{"success": true, "data": …}`. A failure is `{"success": false, "error": {"code", "message"}}`, with an \
error status. If the server has an access key, every call needs it, as `access_key` or as a Bearer token."""
_CLEANUP_INTERVAL = 0.25
_THREADS_PER_SCAN = 4


def create_app(settings: ServerSettings, on_idle: Callable[[], None] | None = None) -> FastAPI:
    """`on_idle` is called on a worker thread, once after each period of activity."""
    store, option_specs = ItemStore(settings), json.dumps(describe_options(settings.max_pages))

    async def run_cleanup() -> None:
        previous_state = cleaned_state = store.get_idle_state()
        while True:
            await asyncio.sleep(_CLEANUP_INTERVAL)
            store.remove_expired_items()
            if (state := store.get_idle_state()) and state == previous_state != cleaned_state and on_idle:
                cleaned_state = state
                await asyncio.to_thread(on_idle)
            previous_state = state

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # The default pool has as few as five threads, which slow jobs and exports could all occupy.
        thread_count = _THREADS_PER_SCAN * settings.max_scans + settings.max_lookups
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(thread_count, "siteatlas-server"))
        cleanup_task = asyncio.create_task(run_cleanup())
        yield
        cleanup_task.cancel()
        for item in list(store.items.values()):
            store.remove_item(item)
        store.markdown_workers.close()

    app = FastAPI(
        title="siteatlas",
        version=__version__,
        description=_DESCRIPTION,
        docs_url=None,  # FastAPI's own pages load their code from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},  # It records queries.
    )
    app.state.store = store
    app.add_middleware(GuardMiddleware, settings=settings)
    for error_type in (ApiError, SitemapError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(error_type, handle_exception)
    # These only describe the key in OpenAPI. The middleware checks it.
    keys = [Security(APIKeyQuery(name="access_key", auto_error=False)), Security(HTTPBearer(auto_error=False))]
    for router in (lookups.router, jobs.router, results.router, redirects.router, exports.router):
        app.include_router(router, dependencies=keys, responses={"default": {"model": ErrorResponse}})
    mimetypes.add_type("text/javascript", ".js")  # The Windows registry may have a type that blocks module loading.
    mimetypes.add_type("text/css", ".css")
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    def get_app_page(request: Request) -> HTMLResponse:
        is_foreign = is_cross_site(request) and not settings.access_key
        attributes = {"data-foreign": "true" if is_foreign else None, "data-options": option_specs}
        return HTMLResponse(render_app_page("app", "start", attributes))

    @app.get("/docs", include_in_schema=False)
    def get_docs_page() -> HTMLResponse:
        return HTMLResponse(render_app_page("docs", "docs", {}))

    return app


def create_listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise OSError(error.errno, f"cannot listen on {host}, port {port}: {cause}; change --host or --port") from None


def create_server(settings: ServerSettings, on_idle: Callable[[], None] | None = None) -> uvicorn.Server:
    """Start it with `run([create_listener(host, port)])`. An access log would contain keys, so there is none."""
    app = create_app(settings, on_idle)
    return uvicorn.Server(
        uvicorn.Config(
            app, access_log=False, log_level="warning", ws="none", server_header=False, timeout_graceful_shutdown=2
        )
    )
