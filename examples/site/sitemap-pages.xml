<?xml version="1.0" encoding="UTF-8"?>
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
  <url>
    <loc>https://example.com/</loc>
    <lastmod>2026-08-30</lastmod>
  </url>
  <url>
    <loc>https://example.com/about.html</loc>
    <lastmod>2025-01-15</lastmod>
  </url>
  <url>
    <loc>https://example.com/summer-sale.html</loc>
    <lastmod>2026-06-01</lastmod>
  </url>
</urlset>
