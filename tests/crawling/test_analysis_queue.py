"""Responses that are analyzed in worker processes give the same results as those analyzed in this one."""

import asyncio

import pytest

from siteatlas.crawling import analysis_queue
from siteatlas.crawling.analysis import analyze_responses
from siteatlas.crawling.responses import PageResponse
from tests.support.documents import SITE, build_page

PAGE_COUNT = 400


def build_responses():
    head = '<meta name="robots" content="noindex"><link rel="canonical" href="/">'
    bodies = (build_page(head * (index % 2), f'<a href="{index + 1}">Tea {index}</a>') for index in range(PAGE_COUNT))
    return [PageResponse(f"{SITE}/{index}", 200, "text/html", body=body.encode()) for index, body in enumerate(bodies)]


@pytest.mark.parametrize("ending", ["finished", "cancelled", "worker killed"])
def test_every_response_is_analyzed_once(monkeypatch, ending):
    monkeypatch.setattr(analysis_queue, "_PROCESS_COUNT", 1)
    results = []

    async def analyze_all():
        queue = analysis_queue.AnalysisQueue("googlebot", lambda key, result: results.append((key, result)))
        for key, response in enumerate(build_responses()):
            queue.add_response(key, response)
        assert len(results) <= PAGE_COUNT - 3 * analysis_queue._BATCH_SIZE
        while ending != "finished" and not queue._pool._processes:
            await asyncio.sleep(0.001)
        if ending == "worker killed":
            queue._pool._processes[0].kill()
        if ending != "cancelled":
            await queue.wait_for_results()
        queue.stop_workers()

    asyncio.run(analyze_all())
    assert sorted(results, key=lambda item: item[0]) == list(
        enumerate(analyze_responses(build_responses(), "googlebot"))
    )
