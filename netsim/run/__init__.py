"""One run: its protocol, agents, faults, history and result."""
