"""Passes over traced graphs. They rest on algebra, never on the name of a class.

Nothing that the package imports at its start may import Dynamo or Inductor, which take seconds.
"""
