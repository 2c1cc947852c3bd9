"""A token bucket for each key, so that one runaway caller cannot starve the others."""

import time

from service.errors import RateLimited


class RateLimit:
    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._buckets: dict[int, tuple[float, float]] = {}

    def admit(self, key_id: int) -> None:
        """A rested key may send a second's worth of requests at once."""
        now = time.monotonic()
        tokens, then = self._buckets.get(key_id, (self._per_second, now))
        tokens = min(self._per_second, tokens + (now - then) * self._per_second)
        if tokens < 1:
            raise RateLimited(f"A key may send {self._per_second:g} requests a second.")
        self._buckets[key_id] = tokens - 1, now
