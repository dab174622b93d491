"""The errors of a disparity map, as every stereo benchmark counts them."""

import numpy as np

from recon.evaluation.report import Metric, Scores

D1_PIXELS, D1_SHARE = 3, 0.05
ERRORS = (
    Metric("epe", "EPE", "px", ".3f"),
    *(Metric(f"bad{limit}", f"bad{limit}", "%") for limit in (1, 2, 3)),
    Metric("d1", "D1", "%"),
)


def disparity_errors(result: np.ndarray, truth: np.ndarray) -> Scores:
    """The `ERRORS` of (N,) disparities."""
    truth = truth.astype(np.float64)
    errors = np.abs(result - truth)
    scores = {
        "epe": errors.mean(),
        **{f"bad{limit}": 100 * np.mean(errors > limit) for limit in (1, 2, 3)},
        "d1": 100 * np.mean((errors > D1_PIXELS) & (errors > D1_SHARE * truth)),
    }
    return {key: float(value) for key, value in scores.items()}
