"""Dask collections, whose predictors stay on the workers. Dask is imported only when used."""
