"""A plain loop of requests and trafilatura: python plain_sync.py SITEMAP_URL OUTPUT_DIRECTORY"""

import re
import sys
from pathlib import Path

import requests
import trafilatura


def convert_pages(sitemap_url: str, output_directory: str) -> None:
    Path(output_directory).mkdir(exist_ok=True)
    with requests.Session() as session:
        for index, url in enumerate(re.findall("<loc>(.*?)</loc>", session.get(sitemap_url).text)):
            markdown = trafilatura.extract(session.get(url).content, url, output_format="markdown", include_links=True)
            Path(output_directory, f"{index}.md").write_text(markdown or "")


if __name__ == "__main__":
    convert_pages(*sys.argv[1:])
