from .results import Finding as Finding
from .results import Hunt as Hunt
from .runner import Interrupted as Interrupted
from .runner import run as run
