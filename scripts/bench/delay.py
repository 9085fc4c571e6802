"""Relays SSH with a round trip of 50 ms. A kernel may have no netem, and the lab loads no module.

Each argument is a lab host's address, 172.a.b.c, which is then also reached at 127.a.b.c, port 2250.
"""

import asyncio
import sys
from functools import partial

ONE_WAY_SECONDS = 0.025


async def carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    later = partial(asyncio.get_running_loop().call_later, ONE_WAY_SECONDS)
    try:
        while data := await source.read(1 << 16):
            later(sink.write, data)
    except ConnectionError:
        pass
    later(sink.close)


async def relay(host: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    # TCP's own handshake.
    await asyncio.sleep(2 * ONE_WAY_SECONDS)
    far_reader, far_writer = await asyncio.open_connection(host, 22)
    await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))


async def main(hosts: list[str]) -> None:
    servers = [await asyncio.start_server(partial(relay, host), "127" + host[3:], 2250) for host in hosts]
    print("ready", flush=True)
    await asyncio.gather(*(server.serve_forever() for server in servers))


asyncio.run(main(sys.argv[1:]))
