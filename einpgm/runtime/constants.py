"""Which tables JAX compiles in, and which it takes as arguments."""

import hashlib
from typing import Any

from einpgm.arrays import fits, is_foreign, is_staging
from einpgm.cache import Cache
from einpgm.model import Network
from einpgm.runtime.traced import Constants

_VERSIONS = 3  # of a model's NumPy tables that are compiled in, before those that change become arguments

_versions: Cache[dict[tuple[bytes | None, ...], Constants]] = Cache(64)


def constants_of(model: Network, dtype: Any) -> Constants:
    """NumPy tables are compiled in, so that their zeros are skipped, unless their values keep changing."""
    if "_digests" not in vars(model):
        vars(model)["_digests"] = tuple(
            None if is_foreign(table) else hashlib.blake2b(model._concrete_table(i).tobytes(), digest_size=16).digest()
            for i, table in enumerate(model._tables)
        )
    digests = vars(model)["_digests"]
    versions = _versions.get(model._structure) or _versions.put(model._structure, {})
    alike = [other for other in list(versions) if all(a is None or b is not None for a, b in zip(other, digests))]
    if digests not in versions and len(alike) >= _VERSIONS and not is_staging():
        digests = tuple(
            digest
            if digest is None
            or all(other[i] in (None, digest) for other in alike)
            or not fits(model._concrete_table(i), dtype)
            else None
            for i, digest in enumerate(digests)
        )
    if digests not in versions:
        if len(versions) > 32:
            versions.clear()
        versions[digests] = Constants(digest and model._concrete_table(i) for i, digest in enumerate(digests))
    return versions[digests]
