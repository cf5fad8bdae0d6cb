"""How long a run is."""

from netsim.core.errors import InputError
from netsim.core.time import MAX_SECONDS, check_seconds, nanoseconds
from netsim.network.model import check_count
from netsim.run.protocol import Protocol
from netsim.run.recorder import MAX_RECORDS


def run_length(
    protocol: Protocol, slots: int | None, duration: float | None, record_every: float | None, start: int = 0
) -> int:
    """The length of a run in nanoseconds, checked against the limits."""
    slot = nanoseconds(protocol.slot)
    if slots is None and duration is None:
        slots = protocol.default_slots()
    if (slots is None) == (duration is None):
        raise InputError("give the length of the run as slots or as duration, and not both")
    length = (
        check_count("slots", slots) * slot
        if duration is None
        else nanoseconds(check_seconds("duration", duration))
    )
    if start + length + slot > nanoseconds(MAX_SECONDS):
        raise InputError(f"the run would pass the limit of {MAX_SECONDS:g} simulated seconds (145 years)")
    if record_every and (start + length) / 1e9 / record_every > MAX_RECORDS:
        raise InputError(f"the history would pass the limit of {MAX_RECORDS:,} rows; raise record_every")
    return length
