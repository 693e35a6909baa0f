"""Replacing a model's linear layers with ours, and its checkpoints to match."""
