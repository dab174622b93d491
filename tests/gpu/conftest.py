import os

import pytest
import torch

from recon.kernels import sweep


@pytest.fixture
def cuda():
    if not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    torch.manual_seed(0)
    return torch.device("cuda")


@pytest.fixture
def triton_device(request, monkeypatch):
    """Where the Triton kernels run: the GPU or, with TRITON_INTERPRET=1, the CPU."""
    pytest.importorskip("triton")
    if not os.environ.get("TRITON_INTERPRET"):
        return request.getfixturevalue("cuda")
    torch.manual_seed(0)
    monkeypatch.setattr(sweep, "runs_triton", lambda x: True)
    return torch.device("cpu")
