"""The region functions of heapsamp.h."""
from __future__ import annotations

import ctypes
import errno
import functools
import os


class Error(RuntimeError):
    """The region cannot be measured, or its lines cannot be shown."""


class RawUsage(ctypes.Structure):
    _fields_ = [
        (f"{figure}_{part}", ctypes.c_size_t)
        for figure in ("peak", "left", "allocated")
        for part in ("bytes", "error")
    ]


@functools.cache
def load() -> ctypes.PyDLL:
    """The library must be there from the start: loaded later, it would not see malloc."""
    library = ctypes.PyDLL(None, use_errno=True)
    if not hasattr(library, "heapsamp_region_begin"):
        raise Error(
            "this Python is not running under heapsamp; start it, or the server of your notebook, "
            "with `heapsamp run --` or with LD_PRELOAD=libheapsamp.so"
        )
    handle, usage = ctypes.c_void_p, ctypes.POINTER(RawUsage)
    library.heapsamp_region_begin.argtypes = [ctypes.c_size_t]
    library.heapsamp_region_begin.restype = handle
    library.heapsamp_region_usage.argtypes = [handle, usage]
    library.heapsamp_region_end.argtypes = [handle, usage]
    library.heapsamp_region_save.argtypes = [handle, ctypes.c_char_p]
    library.heapsamp_region_free.argtypes = [handle]
    library.heapsamp_region_free.restype = None
    return library


def last_error(action: str) -> Error:
    code = ctypes.get_errno()
    causes = {
        errno.ENOTSUP: "the profiler cannot see this program's allocator",
        errno.ENODATA: "the profiler was stopped or ran short of memory, so blocks are missing",
    }
    return Error(f"cannot {action}: {causes.get(code, os.strerror(code))}")
