"""Exponential backoff between retries."""

import random


def backoff(failures: int, first: float = 0.1, longest: float = 60) -> float:
    """Returns the seconds to wait. The jitter keeps callers that failed together from retrying together."""
    return min(first * 2.0 ** min(failures - 1, 30), longest) * random.uniform(0.8, 1)
