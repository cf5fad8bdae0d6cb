"""Non-blocking sockets on simulated nodes. asyncio's own transports, servers and TLS run on top of them."""
