"""Canonical forms of MLPs: tell whether two are the same, align them, and merge them.

After Kainen, Kůrková, Kreinovich and Sirisaengtaksin, "Uniqueness of Network Parameterizations and
Faster Learning". No function here changes its arguments.
"""

from cplx_mlp.canonical._alignment import align, merge
from cplx_mlp.canonical._equivalence import equivalent
from cplx_mlp.canonical._forms import canonicalize, reduce

__all__ = ["align", "canonicalize", "equivalent", "merge", "reduce"]
