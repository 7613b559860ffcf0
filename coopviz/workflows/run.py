"""Running a kernel on the GPU, once the simulator has found it safe."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coopviz.model.kernel import Kernel
from coopviz.model.report import Report, Result
from coopviz.simulator.trace import Trace


@dataclass(frozen=True, eq=False, repr=False)
class Run(Result):
    """A launch on the GPU named `device`. `arrays` holds, as NumPy arrays, what the GPU left in each array parameter.

    `agrees` says whether that equals the `simulation`'s arrays bit for bit; it is None if they were not compared.
    """

    report: Report
    kernel: Kernel
    device: str
    arrays: dict[str, np.ndarray]
    simulation: Trace
    agrees: bool | None
    _output: str | None  # the array to show: the expected output, or else the first that the kernel may write
    _differing: dict[str, np.ndarray]  # for each compared array, the flat entries at which the two differ
