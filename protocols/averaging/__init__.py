"""Distributed averaging, in four variants."""

from protocols.averaging.protocol import Average

__all__ = ["Average"]
