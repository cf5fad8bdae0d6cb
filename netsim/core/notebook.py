"""What agents and scripts write down. It stays in Python's objects on every engine."""

from collections import defaultdict
from typing import Any

from netsim.core.samples import Samples


class Notebook:
    def __init__(self) -> None:
        self.samples = Samples()
        self.disks: defaultdict[int, dict[Any, Any]] = defaultdict(dict)
        """Each node's storage."""
