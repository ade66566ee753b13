"""Prepared arrays, kept by the content they were made from. They describe people, so only their owner may read them."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import safetensors.numpy

Entry = tuple[dict[str, np.ndarray], Any]
"""Numeric arrays, and JSON that describes them."""


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("FAIREDU_CACHE") or platformdirs.user_cache_dir("fairedu")).expanduser() / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def cached(name: str, key: Any, make: Callable[[], Entry]) -> Entry:
    """What `make` gives. `key` is JSON that names all it depends on: content, settings and a version of the code."""
    stem = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
    # A damaged entry is made again, and a cache that cannot be written costs only time.
    with (
        suppress(OSError, safetensors.SafetensorError),
        safetensors.safe_open(cache_folder(name) / f"{stem}.safetensors", "numpy") as stored,
    ):
        arrays = {array: stored.get_tensor(array) for array in stored.offset_keys()}
        return arrays, json.loads(stored.metadata()["json"])
    arrays, described = make()
    text = json.dumps(described)
    content = safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in arrays.items()}, {"json": text})
    with suppress(OSError), tempfile.TemporaryDirectory(dir=cache_folder(name)) as scratch:
        partial = Path(scratch) / "entry"
        partial.touch(mode=0o600)
        partial.write_bytes(content)
        partial.replace(cache_folder(name) / f"{stem}.safetensors")
    return arrays, json.loads(text)
