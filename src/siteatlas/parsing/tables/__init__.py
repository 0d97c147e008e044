"""Tables as people and tools save them: CSV, TSV, JSON, Excel and Parquet."""
