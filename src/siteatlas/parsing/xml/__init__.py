"""The XML reader: validation, repair and normalization of chunks, then one extractor."""
