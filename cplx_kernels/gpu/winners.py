"""The file of routes that `python -m cplx_kernels tune` found fastest on one kind of card."""

import json
import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

from cplx_kernels.gpu.routes import LIBRARY, NARROW, WIDE, Route, Tile

FILE = "winners.json"
_SIZES = (16, 32, 64, 128, 256)


def _route(kind: str, record: dict[str, Any]) -> Route:
    """Raises unless the kernels can take this route, and it keeps the precision of its kind."""
    route = Route(**{**record, "tile": Tile(**record["tile"])})
    tile, precision = route.tile, kind.split()[-1]
    schemes = {
        "direct": [WIDE[precision], "fp32"],
        "streamed": [WIDE[precision]],
        "packed": [WIDE[precision], NARROW[precision]],
    }
    packed = route.kind == "packed"
    sound = route == LIBRARY or (
        route.scheme in schemes[route.kind]
        and all(type(number) is int for number in (*tile[:5], route.slices))
        and all(size in _SIZES for size in tile[:3])
        and (route.kind == "direct" or tile.depth <= 64)
        and (not packed or (tile.rows in (64, 128) and tile.columns >= 64))
        and tile.tma in (False, packed)
        and tile.warps in (4, 8)
        and 1 <= tile.stages <= 8
        and 1 <= route.slices <= 1024
    )
    if not sound:
        raise ValueError(f"{route} is no route for {kind}")
    return route


def read(folder: Path) -> dict[str, Route]:
    """Routes by `rule.kind_of`. A damaged file counts as empty, after a warning."""
    path = folder / FILE
    try:
        return {kind: _route(kind, route) for kind, route in json.loads(path.read_bytes()).items()}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        message = (
            f"cplx_kernels: {path} is damaged, and is ignored ({type(error).__name__}: {error}). "
            "Delete it, or run `python -m cplx_kernels tune` again."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return {}


def write(folder: Path, routes: dict[str, Route]) -> None:
    """Replace the file, whole or not at all."""
    records = {kind: {**r._asdict(), "tile": r.tile._asdict()} for kind, r in routes.items()}
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch, FILE)
        draft.write_text(json.dumps(records, indent=1) + "\n")
        os.replace(draft, folder / FILE)
