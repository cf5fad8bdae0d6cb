"""The same agents in real time, on the stock asyncio loop, with a UDP socket each."""

from netsim.engines.live.engine import LiveEngine

__all__ = ["LiveEngine"]
