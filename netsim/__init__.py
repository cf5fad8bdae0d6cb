"""netsim shows what a real network does to a distributed algorithm.

The public names are in `__init__.pyi`. Each is imported on first use, to keep start-up quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
