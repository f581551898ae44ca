"""Tag JSON Lines with the transformers pipeline, batched and sorted by length.

python benchmarks/pipeline_peer.py tag DIRECTORY INPUT OUTPUT
"""

import json
import sys
from pathlib import Path

from stock import MAX_CHARACTERS, split_text
from transformers import Pipeline, pipeline

from kgner.text.normalization import get_default_normalizer

CPU_BATCH_SIZE = 8


def tag_texts(tagger: Pipeline, texts: list[str], batch_size: int) -> list[list[dict]]:
    chunks = [
        (index, start, normalized[start:end])
        for index, normalized in enumerate(map(get_default_normalizer(), texts))
        for start, end in split_text(normalized, MAX_CHARACTERS)
    ]
    chunks.sort(key=lambda chunk: len(chunk[2]))
    results = tagger([text for _, _, text in chunks], batch_size=batch_size)
    entities: list[list[dict]] = [[] for _ in texts]
    for (index, offset, _), spans in zip(chunks, results, strict=True):
        entities[index] += [
            {"start": offset + x["start"], "end": offset + x["end"], "label": x["entity_group"]}
            for x in spans
        ]
    return entities


def main() -> None:
    directory, source, output = sys.argv[2:]
    with Path(source).open(encoding="utf-8") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    tagger = pipeline("token-classification", directory, aggregation_strategy="simple")
    results = zip(texts, tag_texts(tagger, texts, CPU_BATCH_SIZE), strict=True)
    records = (json.dumps({"text": text, "entities": found}) + "\n" for text, found in results)
    Path(output).write_text("".join(records), encoding="utf-8")


if __name__ == "__main__":
    main()
