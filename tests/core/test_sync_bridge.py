"""The synchronous API as a Python program uses it: threads, callbacks, pickling, forks and interrupts."""

import asyncio
import gc
import pickle
import subprocess
import sys
import threading

import pytest

import siteatlas
from siteatlas.core.sync_bridge import iterate_sync, run_sync
from tests.support.documents import build_urlset


async def get_current_thread():
    return threading.current_thread()


async def generate_numbers(events):
    try:
        for number in range(3):
            events.append(threading.current_thread())
            yield number
    finally:
        await asyncio.sleep(0)
        events.append("closed")


def run_script(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)


def test_coroutine_runs_on_calling_thread():
    assert run_sync(get_current_thread()) is threading.current_thread()


def test_nested_calls_do_not_deadlock():
    async def call_recursively(depth):
        return run_sync(call_recursively(depth - 1)) + list(iterate_sync(generate_numbers([]))) if depth else []

    assert asyncio.run(call_recursively(3)) == [0, 1, 2] * 3


def test_progress_callback_can_call_the_library(site):
    server = site({"/sitemap.xml": build_urlset("/a", "/b")})
    url, row_counts = f"{server.url}/sitemap.xml", []
    siteatlas.check(url, on_progress=lambda event: row_counts.append(len(siteatlas.scan(url))))
    assert set(row_counts) == {2}


def test_generator_body_runs_on_calling_thread():
    events = []
    assert list(iterate_sync(generate_numbers(events))) == [0, 1, 2]
    assert events == [threading.current_thread()] * 3 + ["closed"]


def test_tasks_advance_while_caller_processes_an_item():
    is_caller_busy, has_task_finished = threading.Event(), threading.Event()

    async def finish_when_caller_is_busy():
        await asyncio.to_thread(is_caller_busy.wait)
        has_task_finished.set()

    async def generate_one_item():
        task = asyncio.create_task(finish_when_caller_is_busy())
        yield
        await task

    for _ in iterate_sync(generate_one_item()):
        is_caller_busy.set()
        assert has_task_finished.wait(30)


def test_abandoned_iterator_closes_the_generator():
    events = []
    iterator = iterate_sync(generate_numbers(events))
    next(iterator)
    del iterator
    gc.collect()
    assert events[-1] == "closed"


def test_process_exits_with_a_suspended_stream():
    process = run_script("import siteatlas; batches = iter(siteatlas.stream(['https://example.com/'])); next(batches)")
    assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("call", ["call_library()", "asyncio.new_event_loop().run_until_complete(call_inside_loop())"])
def test_interrupt_cancels_the_job_and_waits_for_cleanup(call):
    process = run_script(f"""
import asyncio, os, signal
from siteatlas.core.sync_bridge import run_sync
signal.signal(signal.SIGINT, signal.default_int_handler)
async def run_job():
    try:
        await asyncio.sleep(0.05)
        os.kill(os.getpid(), signal.SIGINT)
        await asyncio.sleep(600)
    finally:
        await asyncio.sleep(0)
        print("cleaned up")
def call_library():
    try:
        run_sync(run_job())
    except KeyboardInterrupt:
        print("interrupted")
async def call_inside_loop():
    call_library()
{call}
""")
    assert process.stdout.splitlines() == ["cleaned up", "interrupted"]


@pytest.mark.parametrize("name", siteatlas.aio.__all__)
def test_public_functions_can_be_pickled(name):
    for module in (siteatlas, siteatlas.aio):
        assert pickle.loads(pickle.dumps(getattr(module, name))) is getattr(module, name)


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.parametrize(("parent_job", "expected"), [("siteatlas.scan(urls)", "forkserver"), ("", "1 row")])
def test_forked_process_works_or_raises(parent_job, expected):
    process = run_script(f"""
import os, siteatlas
urls = ["https://example.com/"]
{parent_job}
if os.fork() == 0:
    try:
        print(len(siteatlas.diff(urls, ["https://example.com/a"]).removed), "row", flush=True)
    except siteatlas.SitemapError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
""")
    assert expected in process.stdout
