"""The TCP protocol. Nothing here knows asyncio, and times are in nanoseconds."""
