"""Formulas: from text to terms, and from terms to an encoder that can be saved."""
