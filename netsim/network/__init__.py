"""Topologies, link models, faults and the message ledger."""
