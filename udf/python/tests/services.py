"""Servers on loopback, for tests and benchmarks. Each ends with its `with` block."""

import asyncio
import os
import socket
import subprocess
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def wait_until(attempt: Callable[[], object]) -> None:
    for _ in range(6000):
        with suppress(OSError):
            if attempt():
                return
        time.sleep(0.01)
    raise TimeoutError


def is_listening(port: int) -> bool:
    with socket.create_connection(("127.0.0.1", port)):
        return True


@contextmanager
def running(command: Sequence[object], env: dict[str, str] | None = None) -> Iterator[subprocess.Popen[bytes]]:
    process = subprocess.Popen(
        [str(word) for word in command], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def clean_environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "AZURE_", "GOOGLE_"))}
    no_profiles = dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull)
    return {**kept, **no_profiles, "AWS_EC2_METADATA_DISABLED": "true"}


def s3_environment(port: int) -> dict[str, str]:
    credentials = {"AWS_ACCESS_KEY_ID": "testkey", "AWS_SECRET_ACCESS_KEY": "testsecret", "AWS_REGION": "us-east-1"}
    return {**clean_environment(), **credentials, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}


@contextmanager
def minio(folder: Path) -> Iterator[int]:
    """Gives the port of a server with an empty bucket named `bucket`."""
    port = free_port()
    (folder / "bucket").mkdir(parents=True)
    settings = {f"MINIO_{name}": "off" for name in ("UPDATE", "BROWSER", "CALLHOME_ENABLE")}
    env = {**clean_environment(), **settings, "MINIO_ROOT_USER": "testkey", "MINIO_ROOT_PASSWORD": "testsecret"}
    with running(["minio", "server", folder, "--address", f"127.0.0.1:{port}"], env):
        wait_until(lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}/minio/health/cluster").status == 200)
        yield port


@contextmanager
def proxy(port: int, delay: float = 0, should_cut: Callable[[bytes], bool] = lambda _: False) -> Iterator[int]:
    """Relays to `port`. It holds each response back by `delay`, and breaks off in a chunk that `should_cut` picks."""

    async def relay(client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        server, to_server = await asyncio.open_connection("127.0.0.1", port, limit=1 << 22)

        async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with suppress(OSError):
                while chunk := await reader.read(1 << 22):
                    if reader is server and chunk.startswith(b"HTTP/1.1 "):
                        await asyncio.sleep(delay)
                    is_cut = reader is server and should_cut(chunk)
                    writer.write(chunk[: len(chunk) // 2] if is_cut else chunk)
                    await writer.drain()
                    if is_cut:
                        break
            to_client.close()
            to_server.close()

        await asyncio.gather(copy(client, to_server), copy(server, to_client))

    stop, own_port = threading.Event(), free_port()

    async def serve() -> None:
        server = await asyncio.start_server(relay, "127.0.0.1", own_port, limit=1 << 22)
        await asyncio.to_thread(stop.wait)
        server.close()

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        wait_until(lambda: is_listening(own_port))
        yield own_port
    finally:
        stop.set()
        thread.join()
