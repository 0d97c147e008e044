"""A scan as a tree of folders, by sitemap file or by URL path, and the viewer that displays it."""
