import importlib
import inspect
import json
import os
import subprocess
import sys

from numba.core.sigutils import normalize_signature

from recon.kernels.first_run import SIGNATURES


def test_the_listed_kernels_exist():
    """If not, run `python -m benchmarks.signatures`."""
    for job, kernels in json.loads(SIGNATURES.read_bytes()).items():
        importlib.import_module(job)
        for name, types in kernels:
            module, _, function = name.partition(":")
            kernel = getattr(importlib.import_module(module), function)
            count = len(inspect.signature(kernel.py_func).parameters)
            assert len(normalize_signature(types)[0]) == count


def test_a_first_run_says_so_and_uses_what_its_helper_compiled(tmp_path):
    script = """
import atexit, logging, numpy as np
logging.basicConfig(level="INFO")
from recon.kernels import point_tree
helpers = []
atexit.register = helpers.append
tree = point_tree.PointTree(np.eye(3))
[end.__self__.wait() for end in helpers if end.__name__ == "terminate"]
tree.nearest(np.eye(3))
print(len(point_tree._nearest.stats.cache_hits))
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "2"}
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert run.stdout.strip() == b"1" and run.stderr.count(b"Compiling kernels") == 1


def test_other_code_that_uses_numba_is_left_alone():
    import numba

    import recon.kernels.jit  # noqa: F401

    @numba.njit
    def outside():
        with numba.objmode(value="intp"):
            value = len(str(123))
        return value

    assert outside() == 3
