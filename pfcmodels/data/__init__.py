"""The rows of one problem as arrays, with its kind of response, basis and feature maps."""
