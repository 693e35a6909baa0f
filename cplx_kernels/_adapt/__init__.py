"""The tools that change a whole model in place: `accelerate`, `convert` and `cast`.

A module that `accelerate` takes gets a subclass of its own class, whose `forward` asks an *adapter*
to describe the module as a *stage*: a product, a norm, an activation. The adapter reads the
module's attributes anew on each call, and wherever it declines, the original `forward` runs.
"""
