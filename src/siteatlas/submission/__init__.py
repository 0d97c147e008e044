"""Submit sitemaps and URLs to search engines."""
