"""Hunts: a search for the fewest faults that break a protocol or a script."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
