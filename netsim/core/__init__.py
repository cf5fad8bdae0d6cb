"""Time, random streams and the classes that a protocol is written with."""
