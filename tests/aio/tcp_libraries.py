"""Libraries from PyPI, as they come, over a lossy path of three hops. Each story returns its times.

`python tcp_libraries.py FOLDER` prints them all, with the certificates that `write_certificates` put there.
"""

import asyncio
import json
import random
import ssl
import sys
from datetime import datetime
from pathlib import Path

import aiocoap
import aiocoap.resource
import aiohttp
import aiohttp.web
import aioquic.asyncio
import httpx
import networkx as nx
import trustme
import websockets
from aioquic.quic.configuration import QuicConfiguration
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from tcp_support import real_calls

import netsim
from netsim.aio import at_node

BODY = random.Random(0).randbytes(20_000)
NETWORK = netsim.Network(
    nx.path_graph(["Client", "a", "b", "Server"]),
    loss=netsim.IID(0.02),
    delay=netsim.Uniform(0.005, 0.015),
    bandwidth=netsim.Bandwidth(1e7),
)


def write_certificates(folder, quic_key=None):
    """QUIC's key is one whose signatures all have the same length. aioquic refuses trustme's certificates."""
    issued = (authority := trustme.CA()).issue_cert("server")
    authority.cert_pem.write_to_path(folder / "authority.pem")
    issued.cert_chain_pems[0].write_to_path(folder / "tls.pem")
    issued.private_key_pem.write_to_path(folder / "tls.key")
    key, name = quic_key or rsa.generate_private_key(65537, 2048), x509.Name.from_rfc4514_string("CN=server")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, datetime(2000, 1, 1), datetime(2100, 1, 1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("server")]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    (folder / "quic.pem").write_bytes(certificate.public_bytes(Encoding.PEM))
    (folder / "quic.key").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))


def contexts(folder):
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(folder / "tls.pem", folder / "tls.key")
    return server, ssl.create_default_context(cafile=folder / "authority.pem")


async def timed(sim, call, expected=BODY):
    times = []
    for _ in range(8):
        assert await call() == expected
        times.append(sim.now)
    return times


async def web_server(sim, tls, **options):
    async def echo(request):
        return aiohttp.web.Response(body=await request.read())

    app = aiohttp.web.Application()
    app.router.add_post("/", echo)
    await (runner := aiohttp.web.AppRunner(app, **options)).setup()
    await aiohttp.web.TCPSite(runner, sim.address("Server"), 80).start()
    await aiohttp.web.TCPSite(runner, sim.address("Server"), 443, ssl_context=tls).start()
    return runner


async def with_aiohttp(sim, folder):
    server_tls, client_tls = contexts(folder)
    runner = await web_server(sim, server_tls)

    async def post(url):
        async with session.post(url, data=BODY, ssl=client_tls) as response:
            return await response.read()

    async with aiohttp.ClientSession() as session:
        times = await timed(sim, lambda: post("http://Server/"))
        times += await timed(sim, lambda: post("https://Server/"))
        assert sim.result().engine_report["tcp"]["connections"] == 2
        await asyncio.gather(*(post("https://Server/") for _ in range(8)))
    await runner.cleanup()
    return [*times, sim.now]


async def with_httpx(sim, folder):
    server_tls, client_tls = contexts(folder)
    runner = await web_server(sim, server_tls, keepalive_timeout=30)

    async def post(url):
        return (await client.post(url, content=BODY)).content

    limits = httpx.Limits(keepalive_expiry=600)
    async with httpx.AsyncClient(verify=client_tls, timeout=60, limits=limits, trust_env=False) as client:
        times = await timed(sim, lambda: post("http://Server/"))
        times += await timed(sim, lambda: post("https://Server/"))
        assert sim.result().engine_report["tcp"]["connections"] == 2
        # The server closes the idle connections, which httpx learns by polling their descriptors.
        await asyncio.sleep(100)
        assert await post("http://Server/") == BODY
        await asyncio.gather(*(post("https://Server/") for _ in range(8)))
    await runner.cleanup()
    return [*times, sim.now]


async def with_websockets(sim, folder):
    server_tls, client_tls = contexts(folder)

    async def echo(peer):
        async for message in peer:
            await peer.send(message)

    async def call():
        await peer.send(BODY)
        await asyncio.sleep(7)
        return await peer.recv()

    async with (
        websockets.serve(echo, sim.address("Server"), 443, ssl=server_tls),
        websockets.connect("wss://Server/", ssl=client_tls, proxy=None) as peer,
    ):
        return [*await timed(sim, call), peer.latency]


async def with_aioquic(sim, folder):
    server = QuicConfiguration(is_client=False, alpn_protocols=["echo"])
    server.load_cert_chain(folder / "quic.pem", folder / "quic.key")
    client = QuicConfiguration(alpn_protocols=["echo"], cafile=str(folder / "quic.pem"))
    tasks = []

    async def echo(reader, writer):
        writer.write(await reader.read())
        writer.write_eof()

    async def call():
        reader, writer = await connection.create_stream()
        writer.write(BODY)
        writer.write_eof()
        return await reader.read()

    await aioquic.asyncio.serve(
        sim.address("Server"),
        443,
        configuration=server,
        stream_handler=lambda *streams: tasks.append(asyncio.create_task(echo(*streams))),
    )
    async with aioquic.asyncio.connect("server", 443, configuration=client) as connection:
        return await timed(sim, call)


async def coap(sim, uri, bind, server_transports=None, client_transports=None):
    class Echo(aiocoap.resource.Resource):
        async def render_post(self, request):
            return aiocoap.Message(payload=request.payload)

    async def call():
        request = aiocoap.Message(code=aiocoap.POST, uri=uri, payload=BODY[:3000])
        return (await client.request(request).response).payload

    (site := aiocoap.resource.Site()).add_resource(["echo"], Echo())
    server = await aiocoap.Context.create_server_context(site, bind=bind, transports=server_transports)
    client = await aiocoap.Context.create_client_context(transports=client_transports)
    times = await timed(sim, call, BODY[:3000])
    await client.shutdown()
    await server.shutdown()
    return times


async def with_aiocoap(sim, folder):
    host = sim.address("Server")
    times = await coap(sim, "coap://server/echo", (host, 5683))
    times += await coap(sim, f"coap://{host}/echo", (host, 5683))
    times += await coap(sim, "coap://server/echo", (host, 5683), ["simplesocketserver"], ["simple6"])
    return times + await coap(sim, "coap+tcp://server/echo", (host, 5683), ["tcpserver"], ["tcpclient"])


STORIES = with_aiohttp, with_httpx, with_websockets, with_aioquic, with_aiocoap


def tell(story, folder, seed):
    async def main(sim):
        with at_node("Client"):
            return await story(sim, folder)

    sim = netsim.Simulation(NETWORK, seed=seed)
    with real_calls() as calls:
        times = netsim.aio.run(main, sim)
    assert not calls
    result = sim.result()
    return {"times": times, "lost": result.messages.dropped["loss"], "notes": result.notes}


if __name__ == "__main__":
    print(json.dumps({story.__name__: tell(story, Path(sys.argv[1]), seed=1) for story in STORIES}))
