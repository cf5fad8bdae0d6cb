"""Sending, delivering and the order of a slot boundary, shared by every engine."""
