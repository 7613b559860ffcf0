"""Timing kernels against each other and against a copy."""

from __future__ import annotations

from dataclasses import dataclass

from coopviz.model.report import Report, Result


@dataclass(frozen=True)
class Timing:
    """The median, fastest and slowest `seconds` of a launch that reads and writes so many `bytes` in all."""

    label: str
    bytes: int
    seconds: float
    fastest: float
    slowest: float

    @property
    def bandwidth(self) -> float:
        """In GB/s."""
        return self.bytes / self.seconds / 1e9


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark(Result):
    """The `timings` of kernels on the GPU named `device`, and that of a device-to-device `copy` of their input."""

    report: Report
    device: str
    timings: tuple[Timing, ...]
    copy: Timing
