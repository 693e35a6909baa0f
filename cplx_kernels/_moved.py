"""The old paths of things that have moved. Nothing in this package imports by them.

A pickle names each class and function by the module that defined it, and so does a model traced by
torch.fx. Files that a release wrote must go on opening, so a line here is never removed.
"""

import importlib
import sys
from types import ModuleType

import torch

#: Each old module, and the modules that now hold its names.
_MODULES = {
    "_backend": ["_runtime.backends"],
    "_routing": ["_runtime.routing"],
    "acceleration": [],
    "acceleration.api": ["_adapt.accelerate"],
    "acceleration.classes": ["_adapt.swap"],
    "acceleration.table": ["_adapt.table"],
    "activations": ["_ops.activation.definition", "_ops.activation.fusion"],
    "attention": ["_ops.attention.functions"],
    "cast": ["_adapt.cast"],
    "conv": [],
    "conv.functions": ["_ops.conv.functions"],
    "functional": ["_ops.product.functions"],
    "interop": [],
    "interop.checkpoints": ["_adapt.convert.checkpoints"],
    "interop.conversion": ["_adapt.convert.conversion"],
    "interop.fused": ["_adapt.convert.fused"],
    "nn.dropout": ["nn.dropout"],
    "nn.loss": ["nn.loss"],
    "norms": [],
    "norms.batch": ["_ops.norm.functions"],
    "norms.sample": ["_ops.norm.functions"],
    "pooling": ["_ops.pool.functions"],
}
#: Old names that were also changed, and their new ones.
_RENAMED = {
    "_alone": "run_alone",
    "_dropout": "dropout",
    "_grouped_linear": "grouped_linear",
    "_mse_loss": "mse_loss",
}
#: What pickles of whole models name, and users cannot be asked to allow.
_SAFE = [
    ("acceleration.classes", "rebuilt"),
    ("interop.fused", "BorrowedModReLU"),
    ("interop.fused", "FusedAway"),
]

for old, homes in _MODULES.items():
    found = [vars(importlib.import_module(f"cplx_kernels.{home}")) for home in homes]
    module = sys.modules.get(f"cplx_kernels.{old}") or ModuleType(f"cplx_kernels.{old}")
    for names in found:
        vars(module).update({name: value for name, value in names.items() if name[:2] != "__"})
        vars(module).update({was: names[now] for was, now in _RENAMED.items() if now in names})
    sys.modules[module.__name__] = module
    parent, _, name = module.__name__.rpartition(".")
    vars(sys.modules[parent]).setdefault(name, module)

# `torch.load(weights_only=True)` looks these up by the names in the file.
torch.serialization.add_safe_globals(
    [
        (getattr(sys.modules[f"cplx_kernels.{old}"], name), f"cplx_kernels.{old}.{name}")
        for old, name in _SAFE
    ]
)
