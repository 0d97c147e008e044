"""Scan many sites into one Parquet dataset, on one machine or a Dask cluster."""
