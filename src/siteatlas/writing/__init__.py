"""Write sitemap files."""
