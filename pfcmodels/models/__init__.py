"""Model classes and formula functions: they check the options and run the mathematics."""
