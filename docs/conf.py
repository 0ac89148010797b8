"""Sphinx's settings, for `make docs`."""

import pfcmodels

project, release = "pfcmodels", pfcmodels.__version__
extensions = ["sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc", "myst_parser"]
templates_path = exclude_patterns = ["templates"]

# Docstrings put code between single backticks, as the Markdown pages do.
default_role = "literal"
smartquotes = False  # So that an option such as "auto" can be copied.
autodoc_typehints = "none"
numpydoc_class_members_toctree = False
myst_heading_anchors = 3

html_show_copyright = False
html_theme_options = {"page_width": "1200px", "body_max_width": "none"}


def _plain_text(app, env, node, text):
    """The estimators inherit `score`, whose docstring points into scikit-learn's own manual."""
    return text if node["reftarget"] in ("accuracy_score", "r2_score") else None


def setup(app):
    app.connect("missing-reference", _plain_text)
