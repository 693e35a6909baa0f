"""What every op stands on: the binding, the back ends, and the routing of a call between them."""
