import json
import random
import socket
import subprocess
import sys
import time

import pytest

from kgner.batch import Pipeline, Source, tag_records
from kgner.errors import KgnerError

pytestmark = pytest.mark.ray

TERMS = ["肺癌", "高血压", "头痛", "𬌗面"]


def build_command(*arguments):
    return [sys.executable, "-m", "kgner", *map(str, arguments)]


def test_output_equals_single_process_when_worker_is_killed(cluster, tmp_path):
    rng = random.Random(0)
    with (tmp_path / "in.jsonl").open("w", encoding="utf-8") as file:
        for number in range(8_000):
            words = rng.choices([*TERMS, "否认", "。", "患者三天前入院" * 9], k=number % 40)
            print(json.dumps({"id": str(number), "text": "".join(words)}), file=file)
    terms = tmp_path / "terms.tsv"
    terms.write_text("".join(f"{term}\t疾病\n" for term in TERMS), encoding="utf-8")
    command = build_command("match", "in.jsonl", "--dictionary", "terms.tsv")
    subprocess.run([*command, "-o", "local.jsonl"], cwd=tmp_path, check=True)

    journal = tmp_path / ".ray.jsonl.partial" / "records.jsonl"
    expected = (tmp_path / "local.jsonl").read_bytes()
    process = subprocess.Popen(
        [*command, "-o", "ray.jsonl", "--ray", cluster.address], cwd=tmp_path
    )
    try:
        while not (journal.exists() and journal.stat().st_size):
            assert process.poll() is None
            time.sleep(0.01)
        cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
        assert journal.stat().st_size < len(expected)
        assert process.wait(timeout=300) == 0
    finally:
        process.kill()
    assert (tmp_path / "ray.jsonl").read_bytes() == expected
    assert b'"assertion":"absent"' in expected


def test_invalid_address_is_refused_immediately(ray_environment):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        for invalid_address, message in [
            (address, "No Ray cluster"),
            (f"ray://{address}", "not HOST:PORT"),
        ]:
            with pytest.raises(KgnerError, match=message):
                list(tag_records(Pipeline(), Source(texts=["肺癌"]), ray=invalid_address))
