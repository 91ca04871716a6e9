"""Load-test the server of an export of a classifier, with one client and with many."""

import argparse
import asyncio
import json
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

import selfpretrain_runtime

BAD = {b"{not json": 422, b'{"inputs": 7}': 422, json.dumps({"inputs": ["a"] * 5000}).encode(): 413}
BAD_SHARE, OVERSIZED_BYTES = 0.02, 50_000_000


async def post(connection: Any, body: bytes, length: int) -> tuple[int, bytes]:
    """Send one request, and return its status and body. An HTTP library would use more CPU than the server does."""
    reader, writer = connection
    head = f"POST /predict HTTP/1.1\r\nHost: here\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
    writer.write(head.encode() + body)
    answer = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
    return int(answer.split()[1]), await reader.readexactly(int(answer.partition("content-length:")[2].split()[0]))


async def client(port: int, wanted: dict[str, dict[str, Any]], until: float, seed: int) -> int:
    """Send requests, a few of them bad, until the time is up. Check each answer, and return the number of good ones."""
    rng, texts, count = random.Random(seed), list(wanted), 0
    connection = await asyncio.open_connection("127.0.0.1", port)
    while time.monotonic() < until:
        if rng.random() < BAD_SHARE:
            body, status = rng.choice([*BAD.items(), (b"", 413)])
            apart = await asyncio.open_connection("127.0.0.1", port)
            assert (await post(apart, body, len(body) or OVERSIZED_BYTES))[0] == status
            apart[1].close()
        body = json.dumps({"inputs": [text := rng.choice(texts)]}).encode()
        [row] = json.loads((await post(connection, body, len(body)))[1])
        assert row["prediction"] == wanted[text]["prediction"]
        assert abs(row["probability"] - wanted[text]["probability"]) < 1e-4
        count += 1
    return count


async def under_load(server: psutil.Process, port: int, wanted: dict[str, Any], clients: int, seconds: float) -> float:
    """Run concurrent clients while watching the server's memory, and return the answers per second."""
    until, megabytes = time.monotonic() + seconds, []
    counts = asyncio.gather(*(client(port, wanted, until, seed) for seed in range(clients)))
    for _ in range(6):
        await asyncio.sleep(seconds / 6)
        megabytes.append(round(server.memory_info().rss / 1e6))
    rate = sum(await counts) / seconds
    print(f"{clients} client(s): {rate:,.0f} right answers a second; the server's MB over that time: {megabytes}")
    return rate


def many_clients(export: Path, texts: list[str], clients: int) -> None:
    wanted = dict(zip(texts, selfpretrain_runtime.load(export).predict(texts), strict=True))
    command = [sys.executable, "-m", "selfpretrain_runtime", "serve", "--port", "0"]
    with psutil.Popen(command, cwd=export, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stderr.readline().rpartition(":")[2].partition("/")[0])
            alone, together = (
                asyncio.run(under_load(server, port, wanted, *load)) for load in ((1, 10), (clients, 60))
            )
        finally:
            server.terminate()
    print(f"That is {together / alone:.1f} times one client's.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path)
    parser.add_argument("file", help="a CSV file with a column `text`")
    parser.add_argument("--clients", type=int, default=32)
    options = parser.parse_args()
    texts = pd.read_csv(options.file)["text"].sample(frac=1, random_state=0).tolist()[:1000]
    many_clients(options.export, texts, options.clients)


if __name__ == "__main__":
    main()
