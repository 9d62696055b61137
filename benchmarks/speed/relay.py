"""relay.py DESCRIPTOR MILLISECONDS: joins a listening socket to this network's sshd, that much farther away.

It runs inside a target's network. The container's own forwarded port queues one connection at a time,
which would make a fleet wait for TCP's retries.
"""

import asyncio
import contextlib
import socket
import sys
import time


async def _carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter, seconds: float) -> None:
    """Each piece leaves a fixed time after it came, so the delays of a burst do not add up."""
    in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def receive() -> None:
        with contextlib.suppress(OSError):
            while data := await source.read(1 << 16):
                in_flight.put_nowait((time.monotonic() + seconds, data))
        in_flight.put_nowait((time.monotonic() + seconds, b""))

    receiving = asyncio.create_task(receive())
    with contextlib.closing(sink), contextlib.suppress(OSError):
        while True:
            due, data = await in_flight.get()
            await asyncio.sleep(due - time.monotonic())
            if not data:
                break
            sink.write(data)
            await sink.drain()
    receiving.cancel()


async def serve(listener: socket.socket, port: int, round_trip: float) -> None:
    async def join(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        to_client.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.sleep(round_trip)  # TCP's own handshake
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            _carry(from_client, to_server, round_trip / 2), _carry(from_server, to_client, round_trip / 2)
        )

    server = await asyncio.start_server(join, sock=listener, backlog=socket.SOMAXCONN)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(socket.socket(fileno=int(sys.argv[1])), 22, int(sys.argv[2]) / 1000))
