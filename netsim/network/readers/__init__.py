"""Files and graphs in; topologies, delays and traces out. What is ambiguous is refused, never guessed."""

from netsim.network.readers.arrays import read_arrays
from netsim.network.readers.contacts import read_contacts
from netsim.network.readers.examples import read_examples
from netsim.network.readers.graphs import from_networkx, from_topohub, read_named
from netsim.network.readers.matrix import read_matrix
from netsim.network.readers.outages import read_outages
from netsim.network.readers.ping import PingLog, read_ping
from netsim.network.readers.topology_file import read_topology
from netsim.network.readers.traces import read_flags, read_samples

__all__ = [
    "PingLog",
    "from_networkx",
    "from_topohub",
    "read_arrays",
    "read_contacts",
    "read_examples",
    "read_flags",
    "read_matrix",
    "read_named",
    "read_outages",
    "read_ping",
    "read_samples",
    "read_topology",
]
