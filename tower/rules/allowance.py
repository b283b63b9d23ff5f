"""The rate limit on a run's calls."""

from dataclasses import dataclass

from tower.rules.refusal import Refusal

PER_SECOND = 200
BURST = 2000


@dataclass
class Allowance:
    left: float = BURST
    at: float = 0.0

    def spend(self, now: float) -> Refusal | None:
        self.left = min(BURST, self.left + max(0.0, now - self.at) * PER_SECOND)
        self.at = now
        if self.left < 1:
            return Refusal("too_fast", f"a run may make {PER_SECOND} calls a second; pause, then call again")
        self.left -= 1
        return None
