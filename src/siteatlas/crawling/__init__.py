"""Fetch pages, from a server or a build directory, and follow their redirects and links."""
