"""The protocols that ship with netsim."""
