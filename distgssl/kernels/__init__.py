"""Numba loops that release the GIL: arrays in, arrays out."""
