"""Background tasks that maintain the data directory."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager

from meltwatch.service.storage.connection import DatabaseError

REPEAT_INTERVAL_S = 0.5

logger = logging.getLogger(__name__)


async def repeat_forever(step: Callable[[], Awaitable[object]]) -> None:
    """Await `step` every REPEAT_INTERVAL_S.

    Disk errors can be transient, so they do not end the loop. A repeated one is logged once.
    """
    last_error_message = ""
    while True:
        try:
            await step()
        except (OSError, DatabaseError) as error:
            if str(error) != last_error_message:
                logger.error("Access to the data directory failed: %s", error)
            last_error_message = str(error)
        await asyncio.sleep(REPEAT_INTERVAL_S)


@asynccontextmanager
async def run_background_tasks(
    *coroutines: Coroutine[object, object, object],
) -> AsyncGenerator[None]:
    """Run `coroutines` until the block exits; then cancel them, and wait until they have ended."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)
