"""Happens-before: which accesses a thread is sure to see, through barriers, warp syncs, fences and atomics."""

from __future__ import annotations

from collections import deque
from functools import cached_property
from typing import Any

import numpy as np

from coopviz.simulator.threads import Threads


class Ordering:
    """Vector clocks, one level for each scope of barrier. An entry is the time up to which accesses are known."""

    def __init__(self, threads: Threads) -> None:
        self.threads = threads
        self.lines = [0]  # the source line at each time
        warps = threads.count // threads.warp_size
        self.of_warps = np.zeros((warps, threads.block_warps), np.int32)  # what a warp knows of its block's warps
        self.of_cluster = np.zeros(len(threads.blocks), np.int32)
        self.of_grid = 0
        self.fenced: dict[bool, np.ndarray] = {}  # for the grid or the block, up to when a fence covers each thread
        self.releases: deque[tuple[bool, int, np.ndarray, np.ndarray]] = deque(maxlen=32)  # what was covered, and when
        self.acquired = np.zeros(warps, np.int32)  # the last atomic that a warp knows of

    @cached_property
    def of_lanes(self) -> np.ndarray:
        """What a thread knows of its warp's lanes."""
        return np.zeros((self.threads.count, self.threads.warp_size), np.int32)

    @property
    def now(self) -> int:
        return len(self.lines) - 1

    def ordered(self, earlier: np.ndarray, times: np.ndarray, later: np.ndarray) -> np.ndarray:
        """Whether what threads `earlier` did at `times` happens before what threads `later` do now."""
        t = self.threads
        theirs, mine, warp = t.block[earlier], t.block[later], t.warp[later]
        known = (earlier == later) | (theirs == mine) & (self.of_warps[warp, t.warp[earlier] % t.block_warps] >= times)
        if known.all():
            return known
        known |= (t.warp[earlier] == warp) & (self.of_lanes[later, t.lane[earlier]] >= times)
        known |= (theirs // t.cluster == mine // t.cluster) & (self.of_cluster[mine] >= times) | (self.of_grid >= times)
        for whole_grid, time, covered, when in self.releases:
            released = when[earlier]
            seen = (released < self.acquired[warp]) & (whole_grid | (theirs == mine))
            known |= seen & ((times <= covered[earlier]) | (times == time))
        return known

    def sync_lanes(self, members: np.ndarray, mask: Any) -> None:
        warps = self.threads.warp[members]
        starts = np.r_[True, warps[1:] != warps[:-1]]
        pooled = np.maximum.reduceat(self.of_lanes[members], np.flatnonzero(starts))
        pooled[:, self.threads.bit[: self.threads.warp_size] & mask != 0] = self.now
        self.of_lanes[members] = pooled[np.cumsum(starts) - 1]

    def sync_warps(self, arrivals: np.ndarray, leaving: np.ndarray) -> None:
        """A barrier completes. Both are (block, warp): when each warp arrived, or 0, and whether it waited."""
        known = self.of_warps.reshape(*arrivals.shape, -1)
        came = arrivals > 0
        pooled = np.maximum((known * came[:, :, None]).max(axis=1), arrivals)
        known[leaving] = pooled[np.nonzero(leaving)[0]]
        acquired = self.acquired.reshape(arrivals.shape)
        acquired[leaving] = (acquired * came).max(axis=1)[np.nonzero(leaving)[0]]

    def _peers(self, threads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All threads in the blocks of `threads`, and the nearest of `threads` to each."""
        t = self.threads
        nearest = np.full(t.count, -1)
        for group, count in ((t.block, len(t.blocks)), (t.warp, len(self.acquired))):
            one = np.full(count, -1)
            one[group[threads]] = threads
            nearest = np.where(one[group] >= 0, one[group], nearest)
        nearest[threads] = threads
        return np.flatnonzero(nearest >= 0), nearest[nearest >= 0]

    def fence(self, threads: np.ndarray, whole_grid: bool) -> None:
        t = self.threads
        fenced = self.fenced.setdefault(whole_grid, np.zeros(t.count, np.int32))
        peers, fencers = self._peers(threads)
        known = self.of_warps[t.warp[fencers], t.warp[peers] % t.block_warps]
        known = np.maximum(known, self.of_lanes[fencers, t.lane[peers]] * (t.warp[peers] == t.warp[fencers]))
        fenced[peers] = np.maximum(fenced[peers], known)
        fenced[threads] = self.now

    def release(self, threads: np.ndarray, turn: np.ndarray | int = 0) -> None:
        """Atomic writes by `threads` publish what a fence before them covered."""
        for whole_grid, fenced in self.fenced.items():
            covered, when = np.zeros((2, self.threads.count), np.int32)
            peers, writers = self._peers(threads)
            when[threads] = self.now + turn
            when[peers] = when[writers]
            covered[peers] = fenced[peers] * self.ordered(peers, fenced[peers], writers)
            if covered.any():
                self.releases.append((whole_grid, self.now, covered, when))

    def acquire(self, threads: np.ndarray, turn: np.ndarray | int = 0) -> None:
        np.maximum.at(self.acquired, self.threads.warp[threads], self.now + turn)

    def take_turns(self, threads: np.ndarray, turn: np.ndarray, wrote: np.ndarray) -> None:
        """In an atomic update, each thread sees what those before it released."""
        self.release(threads[wrote], turn[wrote])
        self.acquire(threads, turn)
        self.lines += self.lines[-1:] * int(turn.max())
