"""One file for each library that we know. We go by class names, and import none of them."""
