import asyncio
import threading

import pytest

from siteatlas.core.concurrency import WORKER_COUNT, map_concurrently, run_in_worker, use_private_workers
from siteatlas.core.errors import Option, format_flag, use_option_style


@pytest.mark.parametrize(("item_count", "concurrency"), [(0, 3), (2, 5), (20, 1), (20, 4)])
def test_results_are_ordered_and_concurrency_is_bounded(item_count, concurrency):
    active, active_counts = set(), [0]

    async def double_number(number):
        active.add(number)
        active_counts.append(len(active))
        await asyncio.sleep(0.001 * (number % 3))
        active.remove(number)
        return number * 2

    results = asyncio.run(map_concurrently(double_number, iter(range(item_count)), concurrency))
    assert results == [number * 2 for number in range(item_count)]
    assert max(active_counts) == min(item_count, concurrency)


def test_first_error_is_raised_unwrapped_and_stops_the_input():
    items = iter(range(100))

    async def fail_on_second_item(number):
        await asyncio.sleep(0 if number == 1 else 600)
        raise ValueError(number)

    with pytest.raises(ValueError, match="1"):
        asyncio.run(map_concurrently(fail_on_second_item, items, 3))
    assert next(items) == 3


def test_worker_threads_inherit_the_option_style():
    with use_option_style(format_flag):
        assert asyncio.run(run_in_worker(str, Option("base_url"))) == "--base-url"


def test_private_workers_run_while_the_shared_ones_are_busy():
    async def release_shared_workers():
        event = threading.Event()
        waits = asyncio.gather(*(run_in_worker(event.wait, 10) for _ in range(WORKER_COUNT)))
        await asyncio.sleep(0)
        with use_private_workers():
            await run_in_worker(event.set)
        return await waits

    assert asyncio.run(release_shared_workers()) == [True] * WORKER_COUNT
