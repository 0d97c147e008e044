"""Audit a site's sitemaps and the pages that they list."""
