import siteatlas
from tests.support.scenarios import Reply


def test_metadata_that_is_streamed_after_the_head_is_read(site):
    html = f"<html><head></head><body>{'<p>Tea</p>' * 100_000}<title>Late</title></body></html>"
    assert siteatlas.fetch_content(site({"/": Reply(html.encode(), "text/html")}).url).title == "Late"
