"""Convolution: the public functions, their checks, and the route through a vendor's library."""
