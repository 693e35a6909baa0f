"""The tools that change a whole model in place."""
