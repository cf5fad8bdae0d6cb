"""The bodies of the commands. `netsim.cli` imports each only when it is called."""
