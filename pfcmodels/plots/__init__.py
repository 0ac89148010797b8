"""The drawing behind the `plot_*` methods. matplotlib is imported when a figure is first made."""
