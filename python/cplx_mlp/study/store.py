"""Finished runs on disk: a small JSON file each, named by a hash of all that decided it.

Files appear whole or not at all and no two runs share one, so ranks need no lock, and a killed
study loses only the runs under way.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

from cplx_mlp.files import json_text, write_whole

FORMAT_VERSION = 1

#: `format_version`, `run` (what decided it) and `metrics` (as in train's metrics.json).
Record = dict[str, Any]


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, run: dict[str, Any], metrics: dict[str, Any]) -> Record:
        record = {"format_version": FORMAT_VERSION, "run": run, "metrics": metrics}
        write_whole(self._path(run), json_text(record))
        return record

    def has(self, run: dict[str, Any]) -> bool:
        return self._path(run).exists()

    def records(self) -> list[Record]:
        return [self._read(path) for path in sorted(self._folder.glob("[0-9a-f]" * 20 + ".json"))]

    def _read(self, path: Path) -> Record:
        try:
            record = json.loads(path.read_bytes())
            version = record["format_version"]
            if version == FORMAT_VERSION:
                if self._path(record["run"]) == path and "test_accuracy" in record["metrics"]:
                    return record
                version = None
        except (ValueError, KeyError, TypeError):
            version = None
        if version is None:
            raise ValueError(f"{path} is damaged; delete it, and that run will be made again")
        raise ValueError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade cplx-kernels"
        )

    def _path(self, run: dict[str, Any]) -> Path:
        digest = hashlib.sha256(json.dumps(run, sort_keys=True).encode())
        return self._folder / f"{digest.hexdigest()[:20]}.json"
