"""Time, random streams and the classes that a protocol is written with."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["random"])
