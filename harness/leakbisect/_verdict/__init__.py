"""Pure: a series in, a verdict out."""
