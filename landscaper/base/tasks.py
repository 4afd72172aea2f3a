"""Runs coroutines concurrently, leaving no task behind and raising no exception groups."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


async def until_first(*coroutines: Coroutine[Any, Any, Any]) -> Any:
    """Runs the coroutines until one ends, stops the others, and returns or raises that one's result."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await stop(tasks)
    return next(task for task in tasks if task in done).result()


async def stop(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancels the tasks and waits for their clean-up, even if the caller is cancelled meanwhile."""
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    interrupted = None
    while unfinished := [task for task in tasks if not task.done()]:
        try:
            await asyncio.wait(unfinished)
        except asyncio.CancelledError as error:
            interrupted = error
    for task in tasks:
        if not task.cancelled():
            task.exception()
    if interrupted:
        raise interrupted


def cancel_once(task: asyncio.Task[Any]) -> None:
    """A second cancellation would cut short the task's clean-up, as when Terraform writes its state."""
    if not task.cancelling():
        task.cancel()


async def concurrently(work: Callable[[T], Awaitable[R]], inputs: Iterable[T], at_once: int = 16) -> list[R]:
    """Calls `work` on the inputs concurrently, and returns the results in order.

    After a failure, no further call starts. The error is raised once the running calls have ended.
    """
    queue = list(enumerate(inputs))[::-1]
    if len(queue) == 1:
        return [await work(queue[0][1])]
    results: dict[int, R] = {}
    failures: dict[int, Exception] = {}

    async def drain() -> None:
        while queue and not failures:
            index, given = queue.pop()
            try:
                results[index] = await work(given)
            except Exception as error:
                failures[index] = error

    await asyncio.gather(*(drain() for _ in range(min(at_once, len(queue)))))
    if failures:
        raise failures[min(failures)]
    return [results[index] for index in range(len(results))]


async def both(first: Coroutine[Any, Any, T], second: Coroutine[Any, Any, R]) -> tuple[T, R]:
    """Runs the two concurrently. The result and the error are the same as if they ran in this order."""
    later = asyncio.create_task(second)
    try:
        return await first, await later
    finally:
        await stop([later])


async def termination() -> int:
    """Waits for a signal that asks this process to end, and returns its number."""
    loop = asyncio.get_running_loop()
    received: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, received.put_nowait, number)
    return await received.get()
