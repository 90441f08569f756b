"""Waiting for a condition on the event loop."""

import asyncio


async def wait_until(predicate, timeout_s=30):
    async with asyncio.timeout(timeout_s):
        while not predicate():
            await asyncio.sleep(0.01)
