"""What a run leaves behind: its findings, and the steps of one block."""

from __future__ import annotations

from typing import Any

import numpy as np

from coopviz.model.report import Finding, Severity
from coopviz.simulator.threads import Threads
from coopviz.simulator.trace import ACTIVE, MAX_STEPS, Access, Arrivals, LibraryCall, Step

_MAX_ALIKE = 4  # findings of one code
_MAX_ACCESSES = 16  # in one step
_MAX_CALLS = 4096


class Recorder:
    def __init__(self, threads: Threads, block: int) -> None:
        self.threads = threads
        self.first = block * threads.stride
        self.steps: list[Step] = []
        self.skipped = 0
        self.findings: dict[tuple[str, Any], tuple[Finding, int | None]] = {}
        self.calls: list[LibraryCall] = []
        self.line = 0
        self.running = np.zeros(0, np.int64)
        self.current: Step | None = None  # None while the recorded block stands still, and past MAX_STEPS

    def restart(self) -> None:
        """Forget the steps that were run while compiling."""
        self.steps, self.current, self.line = [], None, 0
        self.findings = {key: (finding, None) for key, (finding, _) in self.findings.items()}

    def at(self, line: int, threads: np.ndarray) -> None:
        """`threads` are about to run something on `line`."""
        if line != self.line or threads is not self.running:
            self.line, self.running = line, threads
            self._begin()

    def _mine(self, threads: np.ndarray) -> slice:
        return slice(*threads.searchsorted((self.first, self.first + self.threads.stride)))

    def _begin(self, force: bool = False) -> None:
        self.current = None
        mine = self.running[self._mine(self.running)]
        if len(self.steps) >= MAX_STEPS and not force:
            self.skipped += bool(len(mine))
        elif len(mine):
            states = self._states()
            states[mine - self.first] = ACTIVE
            if not force and self.steps and self._continues(self.steps[-1], states):
                self.current = self.steps[-1]
            else:
                self.current = Step(self.line, states)
                self.steps.append(self.current)

    def _continues(self, step: Step, states: np.ndarray) -> bool:
        plain = step.barrier is None and len(step.accesses) < _MAX_ACCESSES
        return plain and step.line == self.line and step.states.tobytes() == states.tobytes()

    def access(self, array: int, write: bool, threads: np.ndarray, offsets: np.ndarray, size: int) -> None:
        if self.current and len(self.current.accesses) >= _MAX_ACCESSES:
            self._begin()
        if self.current and len(threads[mine := self._mine(threads)]):
            ranks = (threads[mine] - self.first).astype(np.int16)
            self.current.accesses.append(Access(array, write, ranks, offsets[mine].copy(), size))

    def primitive(self, label: str, sources: np.ndarray | None = None, barrier: Arrivals | None = None) -> None:
        """The running threads meet at a warp primitive or a barrier, which has a step of its own."""
        if self.current and (self.current.label or (barrier and self.current.accesses)):
            self._begin(force=len(self.steps) < MAX_STEPS)
        if self.current:
            self.current.label, self.current.barrier = label, barrier
            if sources is not None:
                mine = self._mine(self.running)
                self.current.sources = np.full(self.threads.block_size, -1, np.int16)
                self.current.sources[self.running[mine] - self.first] = sources[mine] - self.first

    def halted(self, barrier: Arrivals) -> None:
        """A step in which nobody moves, to show a barrier as it stands."""
        self.current = Step(self.line, self._states(), barrier.name, barrier=barrier)
        self.steps.append(self.current)

    def _states(self) -> np.ndarray:
        return self.threads.state[self.first : self.first + self.threads.block_size].copy()

    def seen(self, code: str, key: Any = None) -> bool:
        """Whether a finding would be dropped, as one more of its kind."""
        alike = sum(known == code for known, _ in self.findings)
        return (code, key or self.line) in self.findings or alike >= _MAX_ALIKE

    def find(
        self, code: str, severity: Severity, message: str, threads: np.ndarray, key: Any = None, **witness: Any
    ) -> None:
        """A finding about `threads` on the current line. One is kept for each code and `key`, by default the line."""
        if self.seen(code, key):
            return
        if self.current is None and severity != "note":
            self._begin(force=True)
        witness = {**self.threads.witness(threads), **witness} if len(threads) else witness
        finding = Finding(code, severity, message, witness, self.line or None)
        self.findings[code, key or self.line] = finding, len(self.steps) - 1 if self.current else None

    def call(self, name: str, threads: np.ndarray, given: np.ndarray, returned: np.ndarray) -> None:
        if len(self.calls) < _MAX_CALLS:
            blocks, ranks = self.threads.blocks[self.threads.block[threads]], self.threads.rank[threads]
            self.calls.append(LibraryCall(name, self.line, blocks, ranks, given, returned))
