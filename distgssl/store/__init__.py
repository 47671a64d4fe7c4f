"""The Zarr layout: ingest, generations, updates and checks."""
