"""Mönning and Manandhar's two experiments: the grid, its stored runs, and the report."""
