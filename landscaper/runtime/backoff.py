"""Pauses between retries."""

import random


def backoff(failures: int, first: float = 0.1, longest: float = 60) -> float:
    """In seconds. The jitter keeps those that failed together from coming back together."""
    return min(first * 2.0 ** min(failures - 1, 30), longest) * random.uniform(0.8, 1)
