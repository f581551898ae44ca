"""Time the review page in Chromium: python benchmarks/review.py MODEL FILE [review's options]."""

import shutil
import subprocess
import sys
import tempfile
import time
from statistics import median

from playwright.sync_api import sync_playwright

NOTE_COUNT = 50
READING_SECONDS = 1
# Return the milliseconds from pressing Enter until the frame that shows the next note.
ACCEPT_NOTE = """async () => {
    const key = location.hash, start = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", { code: "Enter", bubbles: true }));
    do await new Promise(requestAnimationFrame); while (location.hash === key);
    return performance.now() - start;
}"""


def measure_latencies(url: str) -> list[float]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(url)
        page.wait_for_selector(".text")
        latencies = []
        for _ in range(NOTE_COUNT):
            time.sleep(READING_SECONDS)
            latencies.append(page.evaluate(ACCEPT_NOTE))
        return sorted(latencies)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "kgner", "review", *sys.argv[1:], "--port", "0"]
        command += ["-o", f"{directory}/labels.jsonl"]
        start_time = time.monotonic()
        with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as server:
            try:
                url = next(x for x in server.stderr or () if x.startswith("Review at")).split()[2]
                print(f"Ready in {time.monotonic() - start_time:.1f} s")
                latencies = measure_latencies(url)
            finally:
                server.terminate()
    percentile = latencies[NOTE_COUNT * 9 // 10 - 1]
    print(
        f"Accept to next note: median {median(latencies):.0f} ms, "
        f"90th percentile {percentile:.0f} ms, maximum {latencies[-1]:.0f} ms"
    )


if __name__ == "__main__":
    main()
