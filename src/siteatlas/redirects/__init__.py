"""The model of redirect rules, and the servers' formats. Only `project_files` does I/O."""

FILE_NAMES = {
    "nginx": "redirects.conf",
    "apache": ".htaccess",
    "netlify": "_redirects",
    "cloudflare-pages": "_redirects",
    "cloudflare-bulk": "bulk-redirects.csv",
    "vercel": "vercel.json",
}
SERVERS = tuple(FILE_NAMES)
PLATFORMS = ("netlify", "cloudflare-pages")
"""The hosts that read a `_redirects` file, each in its own way."""
