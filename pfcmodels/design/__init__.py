"""From frames, formulas and arrays to numbers: the only layer that knows patsy, dtypes and NaN."""
