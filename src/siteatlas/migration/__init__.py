"""Plan, review and verify the redirects of a migration, and gate a deploy on them."""
