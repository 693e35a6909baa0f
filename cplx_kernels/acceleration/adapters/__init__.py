"""The built-in adapters. Each file ends in a table, by class name: no other library is imported."""
