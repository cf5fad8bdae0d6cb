"""What a script writes down in a run, and what the run writes down of its failure."""

from collections.abc import Callable
from typing import Any

from netsim.core.arrays import view
from netsim.kernel.kernel import Kernel
from netsim.network.network import Network
from netsim.network.topology import NodeRef
from netsim.run.choice import Choice
from netsim.run.failure import KEY, Failure, witnessed
from netsim.run.inside import Inside


class Writing:
    network: Network
    inside: Inside
    seed: int
    replication: int
    _kernel: Kernel
    _choice: Choice
    _detach_result: Callable[..., None]
    _failure: Failure | None = None

    def record(self, name: str, value: float) -> None:
        """Add a sample. The run reports `<name>_mean`, `_p50`, `_p90`, `_p99`, `_max` and `_count`."""
        self._kernel.notebook.samples.add(name, value)

    def log(self, text: object) -> None:
        """Write a line as `net.log` does, for the node whose task this is, or else for the whole run."""
        with self.inside:
            self._kernel.notebook.log(self._kernel.notebook.node(), text)

    def failure(self, error: BaseException) -> Failure:
        """Explain an error as this run's, and attach that to it. One that ends `run` has been explained."""
        is_known = vars(error).get(KEY) is self._failure
        if self._failure is None or not is_known:
            kernel = self._kernel
            self._choice.engine.rest()
            sent = int(view(kernel.post.ledger.sent).sum())
            leeway = kernel.clock.slot_length / 1e9 * (self._choice.engine.name == "compiled")
            self._failure = witnessed(
                error, kernel.notebook, kernel.post.trace, sent, self.seed, self.replication, leeway
            )
            self._failure.attach_to(error)
        return self._failure

    def storage(self, node: NodeRef) -> dict[Any, Any]:
        """The dict that outlives the node's crashes, and that its agent knows as `net.storage`."""
        self._detach_result()
        return self._kernel.notebook.disks[self.network.topology.index(node)]
