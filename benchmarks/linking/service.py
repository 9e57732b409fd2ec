"""Requests a second of `lexmill serve`, beside plain FastAPI apps over the same encoder and index.

    python benchmarks/linking/service.py INDEX DOCUMENTS

Each request is one mention of the documents with its context, and asks for 32 candidates. The
clients run on the same cores as the server.
"""

import asyncio
import itertools
import json
import socket
import subprocess
import sys
import tempfile
import time

import numpy as np
import uvloop

SECONDS, CLIENTS = 12, (1, 32)


def plain(index, port, style):
    """What one would write first: a handler in FastAPI's threads, or on its event loop."""
    import fastapi
    import uvicorn

    import lexmill
    from lexmill.serving.schemas import CandidatesRequest

    app, linker = fastapi.FastAPI(), lexmill.load_linker(index)
    linker.candidates(["Warm up"])

    def in_threads(request: CandidatesRequest):
        found = linker.candidates([vars(one) for one in request.mentions], request.k)
        return fastapi.responses.JSONResponse({"candidates": found})

    async def on_loop(request: CandidatesRequest):
        return in_threads(request)

    app.post("/v1/candidates")({"threads": in_threads, "loop": on_loop}[style])
    uvicorn.run(app, port=int(port), log_level="error")


def requests_of(path):
    from lexmill.formats.mentions import read_documents
    from lexmill.runtime import reading, tables
    from lexmill.runtime.steps import Plan

    with tempfile.TemporaryDirectory() as folder:
        plan = Plan(folder)
        table = plan.add("read", read_documents, reading.find_files([path]), True)
        plan.run()
        for document in tables.read_rows(table):
            for one in document["mentions"]:
                text, start, end = document["text"], one["start"], one["end"]
                sides = {"left": text[max(start - 100, 0) : start], "right": text[end : end + 100]}
                body = json.dumps({"mentions": [{"text": text[start:end], **sides}], "k": 32})
                yield (
                    "POST /v1/candidates HTTP/1.1\r\nHost: localhost\r\n"
                    f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
                ).encode()


async def load(port, requests, clients, seconds):
    """By hand, since an HTTP library would take a good share of the server's cores."""
    times, end = [], time.perf_counter() + seconds

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (start := time.perf_counter()) < end:
            writer.write(next(requests))
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            assert head.startswith(b"http/1.1 200"), head
            times.append(time.perf_counter() - start)
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return len(times) / (time.perf_counter() - end + seconds), *np.percentile(
        times, [50, 99]
    ) * 1000


def main(index, path, *words):
    requests = list(requests_of(path))
    servers = {
        "`lexmill serve`": ["-m", "lexmill", "serve", index, *words, "--port", "{}"],
        "FastAPI, `def`": [__file__, "plain", index, "{}", "threads"],
        "FastAPI, `async def`": [__file__, "plain", index, "{}", "loop"],
    }
    print("| Server | Clients | Requests/s | p50, ms | p99, ms |\n| --- | --: | --: | --: | --: |")
    for name, command in servers.items():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command = [sys.executable, *(word.replace("{}", str(port)) for word in command)]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
            try:
                while server.poll() is None:
                    try:
                        uvloop.run(load(port, itertools.cycle(requests[-500:]), 8, 2))
                        break
                    except (OSError, AssertionError, IndexError):
                        time.sleep(0.5)
                for clients in CLIENTS:
                    rate, *times = uvloop.run(
                        load(port, itertools.cycle(requests), clients, SECONDS)
                    )
                    print(
                        f"| {name} | {clients} | {rate:.0f} | {times[0]:.1f} | {times[1]:.1f} |",
                        flush=True,
                    )
            finally:
                server.terminate()


if __name__ == "__main__":
    plain(*sys.argv[2:]) if sys.argv[1] == "plain" else main(*sys.argv[1:])
