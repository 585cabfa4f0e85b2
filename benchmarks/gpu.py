"""`python -m benchmarks.gpu [LOANS...]`: the default loan model on the GPU and on the CPU.

It needs no services and no files. It exits with 1 where the GPU did not train, or its model disagrees.
"""

import sys
import time
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.timing import heading, row, seconds
from fitmill.core.errors import InputError
from fitmill.core.parallel import thread_count
from fitmill.loans import fit, score
from fitmill.loans.sample import generate_loans

SIZES = (1_000_000, 10_000_000)
NEW_LOANS = 50_000
LARGEST_AUC_GAP = 0.002
LARGEST_MEAN_GAP = 0.01
"""Between a loan's two probabilities. The devices draw their samples of rows differently."""


class Side(NamedTuple):
    seconds: float
    probabilities: np.ndarray
    auc: float


def _fit_on(device: Literal["cpu", "cuda"], loans: pd.DataFrame, new: pd.DataFrame) -> Side:
    """`fit` reads the device back from each booster, and fails if it is not the one that was asked for."""
    began = time.perf_counter()
    model = fit(loans, device=device)
    took = time.perf_counter() - began
    probabilities = score(model, new)["probability"].to_numpy()
    return Side(took, probabilities, roc_auc_score(new["loan_status"] == "Charged Off", probabilities))


def compare_devices(sizes: list[int]) -> bool:
    """Whether the devices agree at every size."""
    new, agree = generate_loans(NEW_LOANS, seed=99), True
    for device in ("cuda", "cpu"):  # Compiling and starting CUDA are not timed.
        _fit_on(device, generate_loans(2000), new)
    heading(
        "The default loan model, from a raw table",
        *("Loans", f"CPU, {thread_count()} threads", "GPU", "Speed-up"),
        *("AUC on the CPU", "AUC on the GPU", "Mean gap between probabilities"),
    )
    for size in sizes:
        loans = generate_loans(size)
        gpu, cpu = _fit_on("cuda", loans, new), _fit_on("cpu", loans, new)
        gap = np.abs(gpu.probabilities - cpu.probabilities).mean()
        row(
            *(f"{size:,}", seconds(cpu.seconds), seconds(gpu.seconds), f"{cpu.seconds / gpu.seconds:.1f}x"),
            *(f"{cpu.auc:.4f}", f"{gpu.auc:.4f}", f"{gap:.4f}"),
        )
        agree &= abs(gpu.auc - cpu.auc) <= LARGEST_AUC_GAP and gap <= LARGEST_MEAN_GAP
    return agree


if __name__ == "__main__":
    try:
        if not compare_devices([int(size) for size in sys.argv[1:]] or list(SIZES)):
            sys.exit("The GPU's model does not agree with the CPU's.")
    except InputError as error:
        sys.exit(str(error))
