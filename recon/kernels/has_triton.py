"""When a Triton kernel may stand in for its twin."""

import functools

import torch

OLDEST_GPU = 8  # The major compute capability from which Triton supports a GPU.


def runs_triton(x: torch.Tensor) -> bool:
    """On CUDA, `torch.compile` itself stands on Triton, so there is nothing to find out."""
    return x.is_cuda and (torch.compiler.is_compiling() or _works_on(x.device))


@functools.cache
def _works_on(device: torch.device) -> bool:
    """Triton builds its launchers with a C compiler and Python's headers; either may be absent."""
    try:
        from triton.runtime import driver

        driver.active.get_current_target()
    except Exception:
        return False
    return torch.cuda.get_device_capability(device)[0] >= OLDEST_GPU
