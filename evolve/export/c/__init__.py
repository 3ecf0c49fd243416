"""A model as C, translated from the kernels' own source."""
