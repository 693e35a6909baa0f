"""The computations that adapters describe modules as, whatever library those are from."""
