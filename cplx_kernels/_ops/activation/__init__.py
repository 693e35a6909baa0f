"""The activations, on their own and fused into the other ops."""
