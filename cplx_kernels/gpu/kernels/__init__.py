"""Triton source. Nothing here allocates memory or chooses a tile."""
