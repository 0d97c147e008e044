"""Scrapy on many sites, with its documented broad-crawl settings: python broad_crawl.py sites.txt out.txt"""

import sys
from pathlib import Path

from scrapy.crawler import CrawlerProcess
from scrapy.spiders import SitemapSpider

SETTINGS = {
    "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.DownloaderAwarePriorityQueue",
    "CONCURRENT_REQUESTS": 100,
    "REACTOR_THREADPOOL_MAXSIZE": 20,
    "COOKIES_ENABLED": False,
    "RETRY_ENABLED": False,
    "DOWNLOAD_TIMEOUT": 15,
    "REDIRECT_ENABLED": False,
    "LOG_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    # The same robots.txt policy and per-host limit as siteatlas.
    "ROBOTSTXT_OBEY": True,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 8,
    "DOWNLOAD_DELAY": 0,
}


def crawl_sites(list_path: str, output_path: str, *concurrency: str) -> None:
    lines = []

    class Spider(SitemapSpider):
        name = "peer"
        sitemap_urls = tuple(f"{site}/robots.txt" for site in Path(list_path).read_text().split())

        def sitemap_filter(self, entries):
            for entry in entries:
                if entries.type == "sitemapindex":
                    yield entry
                else:
                    lines.append(entry["loc"])

    process = CrawlerProcess(SETTINGS | {"CONCURRENT_REQUESTS": int(*concurrency)} if concurrency else SETTINGS)
    process.crawl(Spider)
    process.start()
    Path(output_path).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    crawl_sites(*sys.argv[1:])
