"""asyncio in simulated time.

The names are listed in `__init__.pyi` and imported on first use, as pytest loads this package in every run.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
