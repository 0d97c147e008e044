<?xml version="1.0" encoding="UTF-8"?>
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
  <url>
    <loc>https://example.com/blog/2025/brewing-green-tea.html</loc>
    <lastmod>2025-04-12</lastmod>
  </url>
  <url>
    <loc>https://example.com/blog/2025/storing-loose-leaves.html</loc>
    <lastmod>2025-09-03</lastmod>
  </url>
  <url>
    <loc>https://example.com/blog/2026/first-flush-darjeeling.html</loc>
    <lastmod>2026-03-21</lastmod>
  </url>
</urlset>
