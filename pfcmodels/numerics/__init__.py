"""Linear algebra, row blocks, moments and threads. Nothing here knows of a response."""
