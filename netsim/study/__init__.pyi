from .results import Study as Study
from .results import read as read
from .runner import run as run
