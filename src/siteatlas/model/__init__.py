"""The data types of a scan: entries, documents, sources and their schemas."""
