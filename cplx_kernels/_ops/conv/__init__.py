"""Convolutions, plain and transposed."""
