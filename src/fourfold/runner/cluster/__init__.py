"""An audit on a Dask cluster. Nothing outside this package knows of Dask, and only an audit that uses it imports it."""
