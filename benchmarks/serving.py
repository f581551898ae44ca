"""Many clients against a real `kgner serve`, beside predict's pipeline on the same texts.

python benchmarks/serving.py MODEL CORPUS [--seconds 60]

Each request holds one text. Both sides find assertions, and loading is timed on neither.
The clients share the machine with the server.
"""

import argparse
import http.client
import json
import os
import random
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from machine import get_cpu_name

import kgner
from kgner.io import read_corpus
from kgner.serving.limits import MAX_PENDING_REQUESTS

OVERLOAD_CHARACTERS = 500


class TimedResponse(NamedTuple):
    text: str
    status: int | str
    body: bytes
    seconds: float


@contextmanager
def run_server(model):
    command = [sys.executable, "-m", "kgner", "serve", model, "--port", "0"]
    environment = os.environ | {"KGNER_TOKEN": ""}
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment) as server:
        try:
            for line in map(bytes.decode, server.stderr):
                if match := re.search(r"Serving on http://(\S+)", line):
                    break
                sys.stderr.write(line)
            else:
                sys.exit("The server did not start.")
            relay = threading.Thread(target=sys.stderr.buffer.writelines, args=[server.stderr])
            relay.start()
            yield match[1]
        finally:
            server.terminate()
        relay.join()


def send_request(connection, text):
    start_time = time.perf_counter()
    try:
        body = json.dumps({"text": text}).encode()
        connection.request("POST", "/tag", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        status, body = response.status, response.read()
    except (OSError, http.client.HTTPException) as error:
        status, body = type(error).__name__, b""
        connection.close()
    return TimedResponse(text, status, body, time.perf_counter() - start_time)


def run_clients(address, texts, clients, seconds):
    """Return the responses of `clients` threads that each send requests for `seconds`."""
    next_texts, start = cycle(texts), threading.Barrier(clients)

    def run_client(_):
        with closing(http.client.HTTPConnection(address, timeout=600)) as connection:
            start.wait()
            end = time.perf_counter() + seconds
            responses = [send_request(connection, next(next_texts))]
            while time.perf_counter() < end:
                responses.append(send_request(connection, next(next_texts)))
            return responses

    with ThreadPoolExecutor(clients) as pool:
        return [
            response for responses in pool.map(run_client, range(clients)) for response in responses
        ]


def measure_time(function, *arguments):
    start_time = time.perf_counter()
    return function(*arguments), time.perf_counter() - start_time


def format_latencies(responses):
    if not responses:
        return "none"
    median, high, maximum = np.percentile(
        [1000 * item.seconds for item in responses], [50, 95, 100]
    )
    return f"median {median:,.0f} ms, 95% {high:,.0f} ms, longest {maximum:,.0f} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--clients", type=int, default=32)
    options = parser.parse_args()
    texts = [document.text for document in read_corpus(options.corpus)]
    random.Random(0).shuffle(texts)
    long_text = ("".join(texts[:OVERLOAD_CHARACTERS]) * OVERLOAD_CHARACTERS)[:OVERLOAD_CHARACTERS]

    with run_server(options.model) as address:
        responses, serving = measure_time(
            run_clients, address, texts, options.clients, options.seconds
        )
        burst = run_clients(address, [long_text], 2 * MAX_PENDING_REQUESTS, 0)
    served = [response for response in responses if response.status == 200]
    pipeline = kgner.load(options.model)
    pipeline(texts[0])
    expected, predicting = measure_time(list, pipeline.pipe(response.text for response in served))

    differing = sum(
        [(e["start"], e["end"], e["label"]) for e in json.loads(response.body)["entities"]]
        != [entity.span for entity in document.entities]
        for response, document in zip(served, expected, strict=True)
    )
    characters = sum(len(response.text) for response in served)
    errors = Counter(response.status for response in responses if response.status != 200)
    refusals = [response for response in burst if response.status in (429, 503)]
    print(get_cpu_name())
    print(f"{options.clients} clients, {serving:.1f} s, {len(responses):,} requests")
    print(f"errors: {errors.total()} {dict(errors) or ''}")
    print(f"latency: {format_latencies(served)}")
    print(f"texts whose spans differ from predict's: {differing} of {len(served):,}")
    print(f"entities compared: {sum(len(document.entities) for document in expected):,}")
    print(
        f"serve:   {characters / serving:,.0f} characters/s ({predicting / serving:.0%} of predict)"
    )
    print(f"predict: {characters / predicting:,.0f} characters/s")
    print(
        f"overload, {len(burst)} requests at once: {dict(Counter(item.status for item in burst))}"
    )
    print(f"refusals: {format_latencies(refusals)}")


if __name__ == "__main__":
    main()
