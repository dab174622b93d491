"""Settings for the whole process, which our own programs may make but a library must not."""

import atexit
import ctypes
import gc
import platform
import sys
from types import ModuleType

M_ARENA_MAX = -8  # A parameter of glibc's mallopt(3).


def tune_process() -> None:
    """Call it before importing torch."""
    # Searching torch's objects for cycles takes most of a second, at import and again at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Most of Open3D's import goes to parts that we never use.
    for name in ("open3d.ml", "open3d.visualization"):
        sys.modules[name] = ModuleType(name)
    if platform.libc_ver()[0] == "glibc":
        # With one heap, `memory.reused_memory` serves every thread.
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
