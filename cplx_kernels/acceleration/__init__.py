"""Computing someone else's model on our kernels, while it stays the model that it is.

A module that is taken gets a subclass of its own class, whose `forward` asks an *adapter* to
describe the module as a *stage*: a product, a norm, an activation. The adapter reads the module's
attributes anew on each call, and wherever it declines, the original `forward` runs.
"""
