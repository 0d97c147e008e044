"""From a source to a `Scan`: discovery, loading, traversal and filters."""
