"""F1, training time and tagging speed of presets, and of the stock script beside them.

    python benchmarks/accuracy.py TRAIN TEST SYSTEM... -o DIR [--seeds N]

A system is `stock`, or a preset, which may be followed by config keys in TOML:
`default`, `default:knowledge=[]`, `albert-mha:encoder="google-bert/bert-base-chinese"`.
Training time is that of the whole `kgner train` command, and for the stock script that of loading
and training alone. Finished runs and their models stay in the directory, and are not run again.
"""

import argparse
import json
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from commands import run_kgner, run_stock
from machine import get_cpu_name

from kgner import KGEnhancedTagger, read_corpus
from kgner.model.inference.onnx_backend import count_usable_cores


def measure_system(system: str, seed: int, arguments: argparse.Namespace, model: Path) -> dict:
    train, test = arguments.train, arguments.test
    shared = ["--seed", seed, *(["--encoder", arguments.encoder] if arguments.encoder else [])]
    if system == "stock":
        metrics = run_stock(train, test, *shared, "--save", model)
        seconds, memory = metrics["training_seconds"], metrics["peak_memory_gb"]
        return {"f1": metrics["f1"], "seconds": seconds, "gigabytes": memory}
    preset, *keys = re.split(r":(?=\w+=)", system)
    config = model.with_name(f"{model.name}.toml")
    config.write_text("\n".join(keys), encoding="utf-8")
    options = ["--preset", preset, "--config", config, *shared, "--resume"]
    training = run_kgner("train", train, "-o", model, *options)
    with ProcessPoolExecutor(1) as pool:  # Later commands would inherit this one's peak memory.
        tagging = pool.submit(evaluate_model, model, test).result()
    return {"seconds": training.seconds, "gigabytes": training.gigabytes, **tagging}


def evaluate_model(model: Path, test: Path) -> dict:
    tagger, gold = KGEnhancedTagger.load(model), read_corpus(test)
    start = time.perf_counter()
    scores = tagger.evaluate(gold)
    return {
        "f1": scores.micro.f1,
        "speed": sum(len(document.text) for document in gold) / (time.perf_counter() - start),
        "scores": scores.to_dict(),
    }


def format_row(system: str, runs: list[dict]) -> str:
    f1, seconds = [100 * run["f1"] for run in runs], [run["seconds"] for run in runs]
    deviation = (
        f" ± {statistics.stdev(f1):.1f} ({', '.join(f'{x:.1f}' for x in f1)})" if f1[1:] else ""
    )
    speed = f"{runs[0]['speed']:,.0f}" if "speed" in runs[0] else ""
    return (
        f"| `{system}` | {statistics.mean(f1):.1f}{deviation} | {statistics.mean(seconds):.0f} s "
        f"| {max(run['gigabytes'] for run in runs):.1f} GB | {speed} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("systems", nargs="+")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--encoder", help="for every system, in place of its own")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)

    print(f"{get_cpu_name()}; cores used: {count_usable_cores()}\n")
    print("| system | F1 | training | memory | characters a second |\n|---|---|---|---|---|")
    for system in arguments.systems:
        runs = []
        for seed in range(1 if system == "stock" else arguments.seeds):
            model = arguments.output / re.sub(r"\W+", "-", f"{system}-{seed}")
            result = model.with_name(f"{model.name}.json")
            if not result.exists():
                metrics = measure_system(system, seed, arguments, model)
                result.write_text(json.dumps(metrics), encoding="utf-8")
            runs.append(json.loads(result.read_bytes()))
        print(format_row(system, runs), flush=True)


if __name__ == "__main__":
    main()
