"""The GPU tests, then training, tagging and studies beside the peers. Needs no network.

    python benchmarks/gpu.py [TRAIN TEST] [--encoder DIR] [--only STEP...]

The default data is the bundled sample, and the default encoder a randomly initialized BERT-base:
its times are those of bert-base-chinese, and its F1 means nothing. Each training time is from a
new process that has imported its libraries and started CUDA, and includes loading the encoder.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import stock
import torch
from commands import run_kgner
from machine import get_cpu_name
from pipeline_peer import tag_texts
from transformers import AutoModel, BertConfig, BertModel, pipeline

from graph_build.table import load_common_characters
from kgner import KGEnhancedTagger, read_corpus, write_corpus
from kgner.model.config import load_config
from kgner.model.training.knowledge_builder import build_knowledge
from kgner.progress import ignore_progress
from kgner.sample import sample_corpus

STEPS = ("tests", "speed", "studies")
VOCABULARY_SIZE = 21_128  # As in bert-base-chinese.
PEER_CHARACTERS, KGNER_CHARACTERS = 200_000, 2_000_000


def save_random_bert(directory: Path) -> None:
    tokens = ["[PAD]", "[unused1]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"，。、；：？！（）"]
    tokens += [*map(chr, range(33, 127)), *list(load_common_characters())[:9_000]]
    tokens += [f"##{index}" for index in range(VOCABULARY_SIZE - len(tokens))]
    BertModel(BertConfig(vocab_size=VOCABULARY_SIZE)).save_pretrained(directory)
    (directory / "vocab.txt").write_text("\n".join(tokens) + "\n", encoding="utf-8")


def measure_seconds(function: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        torch.cuda.synchronize()
        start = time.perf_counter()
        function()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return median(times)


def train_system(system: str, epochs: int | None, train: Path, encoder: str, output: Path) -> float:
    """Train `system`, save it to `output` and return the training time."""
    documents, models = read_corpus(train), []
    (torch.ones(8, 8, device="cuda") @ torch.ones(8, 8, device="cuda")).sum().item()
    if system == "stock":
        seconds = measure_seconds(lambda: models.extend(stock.fit_model(documents, encoder)))
        stock.save_model(*models, output)
    else:
        tagger = KGEnhancedTagger(system, encoder=encoder, epochs=epochs)
        seconds = measure_seconds(lambda: tagger.fit(documents))
        tagger.save(output)
    return seconds


def compare_training(train: Path, encoder: str, directory: Path) -> None:
    print("\n| training | seconds | ratio |\n|---|---|---|")
    times = []
    for system, epochs in [("stock", None), ("default", 2), ("default", None)]:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            arguments = system, epochs, train, encoder, directory / system
            times.append(pool.apply(train_system, arguments))
        name = f"{system}, {epochs} epochs" if epochs else system
        print(f"| {name} | {times[-1]:.1f} | {times[0] / times[-1]:.2f} |", flush=True)


@torch.inference_mode()
def measure_forward_rate(encoder: str) -> float:
    """Return the tokens per second of a bfloat16 forward pass over full batches of 128 x 128."""
    model = AutoModel.from_pretrained(encoder, dtype=torch.bfloat16, **stock.LOAD_OPTIONS).cuda()
    input_ids = torch.randint(model.config.vocab_size, (128, 128), device="cuda")
    return input_ids.numel() / measure_seconds(lambda: model(input_ids), repeats=21)


def compare_tagging(test: Path, encoder: str, directory: Path) -> None:
    texts = [document.text for document in read_corpus(test)]
    tagger = KGEnhancedTagger.load(directory / "default")
    peer = pipeline(
        "token-classification",
        str(directory / "stock"),
        aggregation_strategy="simple",
        dtype=torch.bfloat16,
        model_kwargs=stock.LOAD_OPTIONS,
    )

    def measure_rate(tag: Callable[[list[str]], list], characters: int) -> tuple[float, float]:
        """Return characters per second after a warm-up, and entities per 100 characters."""
        size = sum(map(len, texts))
        density, repeats = 100 * sum(map(len, tag(texts))) / size, -(-characters // size)
        return repeats * size / measure_seconds(lambda: tag(texts * repeats), repeats=3), density

    rates = {
        f"pipeline, bfloat16, batches of {size}": measure_rate(
            lambda batch, size=size: tag_texts(peer, batch, size), PEER_CHARACTERS
        )
        for size in (64, 256)
    }
    peer_rate, forward_rate = max(rates.values())[0], measure_forward_rate(encoder)
    rates["default"] = measure_rate(lambda x: list(tagger.predict_many(x)), KGNER_CHARACTERS)
    print(f"\nBERT's forward pass alone: {forward_rate:,.0f} tokens a second\n")
    print("| tagging | characters a second | ratio | of the forward rate | entities per 100 |")
    print("|---|---|---|---|---|")
    for name, (rate, density) in rates.items():
        cells = f"{rate:,.0f} | {rate / peer_rate:.1f} | {rate / forward_rate:.0%} | {density:.1f}"
        print(f"| {name} | {cells} |", flush=True)


def time_studies(train: Path, test: Path, encoder: str, directory: Path) -> None:
    print("\n| study, fine-tuned, three seeds | runs | seconds |\n|---|---|---|")
    for study in ("fusion-stage", "features"):
        output = directory / study
        options = ["--train", train, "--test", test, "--encoder", encoder, "--seeds", 3]
        seconds = run_kgner("experiment", study, *options, "-o", output).seconds
        run_count = len(list((output / "runs").glob("*.json")))
        print(f"| {study} | {run_count} | {seconds:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", nargs="*", type=Path, metavar="TRAIN TEST")
    parser.add_argument("--encoder", help="a local directory; by default a random BERT-base")
    parser.add_argument("--only", nargs="+", choices=STEPS, default=STEPS)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("There is no CUDA device.")
    print(
        f"{torch.cuda.get_device_name()}; {get_cpu_name()}; torch {torch.__version__}", flush=True
    )
    if "tests" in arguments.only:
        tests = Path(__file__).parents[1] / "tests" / "model" / "test_gpu.py"
        subprocess.run([sys.executable, "-m", "pytest", "-q", tests], check=True)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        train, test = arguments.corpora or [directory / f"{x}.jsonl" for x in ("train", "test")]
        if not arguments.corpora:
            for documents, path in zip(sample_corpus(), (train, test), strict=True):
                write_corpus(documents, path)
        encoder = arguments.encoder or str(directory / "encoder")
        if not arguments.encoder:
            save_random_bert(Path(encoder))
        # Cached once per machine, so not part of the training time.
        build_knowledge(load_config(), None, [], [], ignore_progress)
        if "speed" in arguments.only:
            compare_training(train, encoder, directory)
            compare_tagging(test, encoder, directory)
        if "studies" in arguments.only:
            time_studies(train, test, encoder, directory)


if __name__ == "__main__":
    main()
