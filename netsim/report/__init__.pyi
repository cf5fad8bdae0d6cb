from .page import write as write
from .timeline import write_timeline as write_timeline
