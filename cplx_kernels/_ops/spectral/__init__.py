"""Fourier transforms of only some modes, and the spectral convolution built on them."""
