"""The live engine against the simulation: `python benchmarks/live_agreement.py`. It takes about 30 s.

For each protocol, the error of three live runs beside that of the simulated run with the same seed, and the
spread of the error over 40 simulated replications.
"""

import numpy as np

import netsim
from netsim.network.generators import ring
from protocols.averaging import Average
from protocols.qd import QDLearning

SLOT, SLOTS = 0.02, 200
NETWORK = netsim.Network(
    ring(nodes=10, reach=2),
    failure=netsim.IID(0.3),
    loss=netsim.IID(0.1),
    delay=netsim.Exponential(mean=0.005),
)


def run(protocol, engine, replication):
    return netsim.Simulation(NETWORK, protocol, slot=SLOT, engine=engine, replication=replication).run(SLOTS)


if __name__ == "__main__":
    for protocol in (Average, QDLearning):
        errors = [run(protocol, "simpy", replication).metrics["error"] for replication in range(40)]
        print(f"{protocol.__name__}: simulated error {np.mean(errors):.4g}, sd {np.std(errors, ddof=1):.2g}")
        for replication in range(3):
            live = run(protocol, "live", replication)
            error, report = live.metrics["error"], live.engine_report
            print(
                f"  live {error:.6g}, simulated {errors[replication]:.6g}, difference "
                f"{abs(error - errors[replication]):.1g}; {report['overrun_slots']} slots overran, "
                f"mean lag {report['mean_lag'] * 1e3:.2f} ms"
            )
