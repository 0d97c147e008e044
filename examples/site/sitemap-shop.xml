<?xml version="1.0" encoding="UTF-8"?>
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:image="http://www.google.com/schemas/sitemap-image/1.1">
  <url>
    <loc>https://example.com/shop/iron-kettle.html</loc>
    <lastmod>2026-05-02</lastmod>
    <image:image><image:loc>https://example.com/images/iron-kettle.jpg</image:loc></image:image>
  </url>
  <url>
    <loc>https://example.com/shop/clay-teapot.html</loc>
    <lastmod>2026-06-17</lastmod>
    <image:image><image:loc>https://example.com/images/clay-teapot.jpg</image:loc></image:image>
  </url>
</urlset>
