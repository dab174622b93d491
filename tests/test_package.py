import subprocess
import sys

import recon


def test_every_public_name_resolves():
    assert all(callable(getattr(recon, name)) for name in recon.__all__)


def test_help_loads_no_heavy_library():
    script = (
        "import sys; from recon.cli.app import build_app; build_app();"
        "print({'cv2', 'numba', 'numpy', 'open3d', 'torch'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
