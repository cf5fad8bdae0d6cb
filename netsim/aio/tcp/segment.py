"""What two ends of a connection say to each other."""

from typing import Any

MAX_DATA, HEADER = 1448, 52
"""In bytes. Together they fill an Ethernet frame."""

DATA, ACK, PROBE, SYN, SYN_ACK, RESET = range(6)

Block = tuple[int, int]
"""The segment numbers from the first up to the second."""

Segment = tuple[int, Any, int, bytes, int, tuple[Block, ...], int, int, int]
"""A plain tuple, for speed, of:

kind
source    the Connection that sent it. This does the work of ports and initial sequence numbers
number    DATA is never cut up anew, so it is numbered by segment and not by byte
data      DATA with none is the FIN
expected  the number of the first segment that the source lacks
blocks    selective acknowledgements
edge      how far into the stream the source has room, in bytes
stamp     when it was sent
echo      a stamp that the source received, plus the time for which it has held it
"""
