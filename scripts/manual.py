"""What `make docs` adds to MkDocs: the project's own layout, and the reference as help() has it."""

import importlib
import inspect
from pathlib import Path

import griffe
import torch
from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
PARSING = {
    "warn_missing_types": False,
    "warn_unknown_params": False,  # One line may explain several. The tests check the names.
}


def on_files(files, config):
    """Lay the site out like the repository, so that one relative link works in both."""
    pages = [file for file in files if file.src_dir == config.docs_dir]
    paths = [Path(file.abs_src_path).resolve() for file in pages]
    for pattern in ("*.md", "examples/*.md", "examples/*.png"):
        paths += sorted(ROOT.glob(pattern))
    for file in pages:
        files.remove(file)
    for path in paths:
        name = path.relative_to(ROOT).as_posix()
        files.append(File(name, str(ROOT), config.site_dir, config.use_directory_urls))
    return files


def _function(name, value, docstring=None):
    parameters = [
        griffe.Parameter(
            p.name,
            kind=griffe.ParameterKind(p.kind.description),
            default=None if p.default is p.empty else repr(p.default),
        )
        for p in inspect.signature(value).parameters.values()
    ]
    return griffe.Function(name, parameters=griffe.Parameters(*parameters), docstring=docstring)


def _described(name, value):
    """A function, or a class with those of its own methods that have an example."""
    # Griffe would read "Returns" as a list of names and types. Under another title it stays prose.
    text = inspect.getdoc(value).replace("\nReturns:\n", "\nResult:\n")
    docstring = griffe.Docstring(text, parser="google", parser_options=PARSING)
    if not inspect.isclass(value):
        return _function(name, value, docstring)
    cls = griffe.Class(name, docstring=docstring)
    takes_nothing = value.__init__ is torch.nn.Module.__init__  # It refuses its *args.
    cls.set_member("__init__", _function("__init__", (lambda: None) if takes_nothing else value))
    for key in vars(value):
        method = getattr(value, key)
        if inspect.isroutine(method) and ">>> " in (method.__doc__ or ""):
            cls.set_member(key, _described(key, method))
    return cls


def _fill(module):
    imported = importlib.import_module(module.path)
    module.exports = list(imported.__all__)
    for name in module.exports:
        value = getattr(imported, name)
        if inspect.ismodule(value):
            _fill(module[name])
        else:
            module.members.pop(name, None)
            module.set_member(name, _described(name, value))


class AsHelpShows(griffe.Extension):
    """Takes the public names from the imported package.

    The sources alone lack the functions that a factory makes, the lists of names that are
    computed, and the signatures that classes inherit from torch.
    """

    def on_package(self, *, pkg, **_):
        _fill(pkg)
