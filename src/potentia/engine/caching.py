"""Numba's disk cache, with a damaged entry treated as a cache miss and a failed write ignored."""

import pickle
import zlib
from collections.abc import Hashable
from contextlib import suppress

from numba.core.base import BaseContext
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps


class TolerantCache(FunctionCache):
    """A function cache that never fails a call.

    Unpickling damaged bytes can raise any exception, so both methods catch `Exception`.
    """

    def __init__(self, function: object) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _ChecksummedFile(self.cache_path, self._impl.filename_base, source_stamp)

    def load_overload(self, signature: Hashable, context: BaseContext) -> CompileResult | None:
        try:
            return super().load_overload(signature, context)
        except Exception:
            # With an empty index, the recompiled kernel overwrites the damaged files.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Hashable, result: CompileResult) -> None:
        # The disk may be full, in which case a damaged index could not be emptied either.
        with suppress(Exception):
            super().save_overload(signature, result)


class _ChecksummedFile(IndexDataCacheFile):
    """A cache file whose entries carry a checksum and their key.

    Damaged object code can unpickle without an error, and then aborts the process or computes wrong results.
    """

    def save(self, key: Hashable, data: object) -> None:
        payload = dumps((key, data))
        super().save(key, (zlib.crc32(payload), payload))

    def load(self, key: Hashable) -> object:
        entry = super().load(key)
        if entry is None:
            return None
        checksum, payload = entry
        if zlib.crc32(payload) != checksum:
            raise ValueError("The cache entry does not match its checksum.")
        saved_key, data = pickle.loads(payload)
        # Numba writes the index first. If the data write then fails, the index names another signature's file.
        if saved_key != key:
            return None
        return data
