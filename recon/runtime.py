"""Where and how networks run: the device, and the allocator's behaviour meanwhile."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from recon.errors import InputError, RunError

# Parameters of glibc's mallopt(3), and their documented defaults.
M_TRIM_THRESHOLD, DEFAULT_TRIM_THRESHOLD = -1, 128 * 1024
M_TOP_PAD, DEFAULT_TOP_PAD = -2, 128 * 1024
THREAD_HEAP_BYTES = 64 * 2**20  # With this much padding, glibc keeps a thread's empty heaps.
M_MMAP_MAX, DEFAULT_MMAP_MAX = -4, 65536


def choose_device(name: str = "auto") -> torch.device:
    """The device called `name`, checked to work; "auto" is a GPU where there is one."""
    if name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"The device {name!r} is not available to this PyTorch. Use --device cpu or auto."
        ) from error
    return device


@contextmanager
def reused_memory() -> Iterator[None]:
    """Keep freed memory in the process for the next tensor, and hand it back on leaving.

    glibc otherwise maps every large tensor afresh, and the page faults cost a network a third of
    its time.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, -1)
    libc.mallopt(M_TOP_PAD, THREAD_HEAP_BYTES)
    try:
        yield
    finally:
        libc.mallopt(M_MMAP_MAX, DEFAULT_MMAP_MAX)
        libc.mallopt(M_TRIM_THRESHOLD, DEFAULT_TRIM_THRESHOLD)
        libc.mallopt(M_TOP_PAD, DEFAULT_TOP_PAD)
        libc.malloc_trim(0)


@contextmanager
def inference() -> Iterator[None]:
    """The context in which jobs run their networks."""
    try:
        with torch.inference_mode(), reused_memory():
            yield
    except torch.OutOfMemoryError as error:
        raise RunError("The GPU ran out of memory. Use smaller images, or --device cpu.") from error
