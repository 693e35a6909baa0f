"""The dense, grouped, batched and per-mode products."""
