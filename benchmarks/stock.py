"""The stock transformers recipe that kgner is compared with, as a careful user would write it.

    python benchmarks/stock.py TRAIN TEST [--seed N] [--epochs N] [--encoder NAME] [--save DIR]

Token classification with BIO tags on the outermost entities and one character per position.
It shares kgner's reader, normalizer, scorer and choice of precision, and none of its training code.
It prints one line of JSON.
"""

import argparse
import json
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch
import transformers
from commands import get_peak_gigabytes
from machine import get_cpu_name
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from torch.nn.attention import sdpa_kernel
from transformers import (
    AutoModelForTokenClassification,
    BertTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerFast,
    get_linear_schedule_with_warmup,
)

from kgner.devices import autocast, get_compute_dtype, select_device
from kgner.document import Document, Entity
from kgner.io import read_corpus
from kgner.model.network.layout import ATTENTION_BACKENDS
from kgner.scoring import score
from kgner.text.normalization import get_default_normalizer

BATCH_SIZE = 16
EPOCHS = 8
LOAD_OPTIONS = {"use_kernels": False}  # Hub kernels need a network.
LEARNING_RATE = 5e-5
WARMUP_FRACTION = 0.1
MAX_CHARACTERS = 254
IGNORE_INDEX = -100


class Chunk(NamedTuple):
    """A part of a document that fits the encoder. `ids` and `tags` include [CLS] and [SEP]."""

    document: int
    start: int
    ids: list[int]
    tags: list[int]


def split_text(text: str, limit: int) -> Iterator[tuple[int, int]]:
    """Split normalized text at sentence ends, or else at commas, or else anywhere."""
    chunks = rf".{{1,{limit}}}\Z|.{{0,{limit - 1}}}[。!?;\n]|.{{0,{limit - 1}}},|.{{{limit}}}"
    return (chunk.span() for chunk in re.finditer(chunks, text, re.DOTALL))


def build_bio_tags(document: Document) -> list[str]:
    tags, max_end = ["O"] * len(document.text), 0
    for entity in sorted(document.entities, key=lambda entity: (entity.start, -entity.end)):
        if entity.start >= max_end:
            max_end = entity.end
            tags[entity.start : max_end] = [f"I-{entity.label}"] * (max_end - entity.start)
            tags[entity.start] = f"B-{entity.label}"
    return tags


def decode_bio_tags(tags: list[str], offset: int) -> Iterator[Entity]:
    """An entity is a B and its run of I. A stray I is dropped, as in seqeval's strict mode."""
    for start, tag in enumerate(tags):
        if tag.startswith("B-"):
            end = start + 1
            while end < len(tags) and tags[end] == f"I-{tag[2:]}":
                end += 1
            yield Entity(offset + start, offset + end, tag[2:])


def encode_documents(
    documents: list[Document], tokenizer: BertTokenizer, model: PreTrainedModel
) -> list[Chunk]:
    max_length = min(MAX_CHARACTERS, model.config.max_position_embeddings - 2)
    chunks = []
    for number, document in enumerate(documents):
        text = get_default_normalizer()(document.text)
        tags = [model.config.label2id.get(tag, IGNORE_INDEX) for tag in build_bio_tags(document)]
        for start, end in split_text(text, max_length):
            tokens = [tokenizer.cls_token, *text[start:end], tokenizer.sep_token]
            ids = tokenizer.convert_tokens_to_ids(tokens)
            chunks.append(Chunk(number, start, ids, [IGNORE_INDEX, *tags[start:end], IGNORE_INDEX]))
    return chunks


def batch_by_length(chunks: list[Chunk]) -> list[list[Chunk]]:
    chunks = sorted(chunks, key=lambda chunk: len(chunk.ids))
    return [chunks[start : start + BATCH_SIZE] for start in range(0, len(chunks), BATCH_SIZE)]


def collate_batch(batch: list[Chunk], model: PreTrainedModel) -> dict[str, torch.Tensor]:
    """Pad to a multiple of eight: fewer shapes mean fewer kernels to compile and keep."""
    longest = max(len(chunk.ids) for chunk in batch)
    width = min(-(-longest // 8) * 8, model.config.max_position_embeddings)

    def pad_rows(rows: list[list[int]], padding_value: int) -> torch.Tensor:
        rows = [row + [padding_value] * (width - len(row)) for row in rows]
        return torch.tensor(rows, device=model.device)

    return {
        "input_ids": pad_rows([chunk.ids for chunk in batch], model.config.pad_token_id),
        "attention_mask": pad_rows([[1] * len(chunk.ids) for chunk in batch], 0),
        "labels": pad_rows([chunk.tags for chunk in batch], IGNORE_INDEX),
    }


def train_model(model: PreTrainedModel, chunks: list[Chunk], epochs: int) -> None:
    batches = [collate_batch(batch, model) for batch in batch_by_length(chunks)]
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": 0.01},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=LEARNING_RATE, fused=True)
    steps = epochs * len(batches)
    schedule = get_linear_schedule_with_warmup(optimizer, round(WARMUP_FRACTION * steps), steps)
    model.train()
    for _ in range(epochs):
        for index in torch.randperm(len(batches)).tolist():
            with autocast(model.device, get_compute_dtype(model.device)):
                loss = model(**batches[index]).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()


@torch.inference_mode()
def predict_entities(
    model: PreTrainedModel, chunks: list[Chunk], documents: int
) -> list[list[Entity]]:
    model.eval()
    predictions: list[list[Entity]] = [[] for _ in range(documents)]
    for batch in batch_by_length(chunks):
        inputs = collate_batch(batch, model)
        with autocast(model.device, get_compute_dtype(model.device)):
            logits = model(inputs["input_ids"], inputs["attention_mask"]).logits
        for chunk, row in zip(batch, logits.argmax(-1).tolist(), strict=True):
            tags = [model.config.id2label[tag] for tag in row[1 : len(chunk.ids) - 1]]
            predictions[chunk.document] += decode_bio_tags(tags, chunk.start)
    return predictions


def build_character_tokenizer(bert: BertTokenizer, positions: int) -> PreTrainedTokenizerFast:
    """Return a tokenizer for `pipeline` that gives one normalized character per position.

    It normalizes ASCII, full-width forms and punctuation. Each rule is a pass over the text, so the
    thousands for rarer and traditional forms are left out.
    """
    normalizer = get_default_normalizer()
    rules = [
        normalizers.Replace(source, target)
        for source, target in zip(normalizer.sources, normalizer.targets, strict=True)
        if re.match("[\x00-\x7f\u2010-\u2027\uff01-\uff5e]", source)
    ]
    tokenizer = Tokenizer(models.WordLevel(bert.get_vocab(), bert.unk_token))
    tokenizer.normalizer = normalizers.Sequence(rules)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"[\s\S]"), "isolated")
    tokenizer.post_processor = processors.BertProcessing(
        (bert.sep_token, bert.sep_token_id), (bert.cls_token, bert.cls_token_id)
    )
    tokenizer.decoder = decoders.Fuse()
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, model_max_length=positions, **bert.special_tokens_map
    )


def fit_model(
    documents: list[Document], encoder: str, epochs: int = EPOCHS, device: str = "auto"
) -> tuple[PreTrainedModel, BertTokenizer]:
    labels = sorted({entity.label for document in documents for entity in document.entities})
    tags = ["O", *(f"{position}-{label}" for label in labels for position in "BI")]
    tokenizer = BertTokenizer.from_pretrained(encoder)
    model = AutoModelForTokenClassification.from_pretrained(
        encoder,
        id2label=dict(enumerate(tags)),
        label2id={tag: number for number, tag in enumerate(tags)},
        **LOAD_OPTIONS,
    ).to(select_device(device))
    with sdpa_kernel(ATTENTION_BACKENDS):  # cuDNN attention is slower here too.
        train_model(model, encode_documents(documents, tokenizer, model), epochs)
    return model, tokenizer


def save_model(model: PreTrainedModel, tokenizer: BertTokenizer, directory: Path) -> None:
    model.save_pretrained(directory)
    positions = model.config.max_position_embeddings
    build_character_tokenizer(tokenizer, positions).save_pretrained(directory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--encoder", default="google-bert/bert-base-chinese")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--save", metavar="DIR", help="a directory for transformers.pipeline")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    transformers.set_seed(arguments.seed)
    test = read_corpus(arguments.test)

    started = time.perf_counter()
    documents = read_corpus(arguments.train)
    model, tokenizer = fit_model(documents, arguments.encoder, arguments.epochs, arguments.device)
    if model.device.type != "cpu":
        torch.accelerator.synchronize()
    seconds, peak = time.perf_counter() - started, get_peak_gigabytes()

    if arguments.save:
        save_model(model, tokenizer, arguments.save)
    micro = score(
        test, predict_entities(model, encode_documents(test, tokenizer, model), len(test))
    ).micro
    result = {
        "f1": round(micro.f1, 4),
        "precision": round(micro.precision, 4),
        "recall": round(micro.recall, 4),
        "training_seconds": round(seconds, 1),
        "peak_memory_gb": round(peak, 2),
        "seed": arguments.seed,
        "dtype": str(get_compute_dtype(model.device)).removeprefix("torch."),
        "device": model.device.type,
        "cpu": get_cpu_name(),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
