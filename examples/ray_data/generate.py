"""Runs a UTF-8 file of prompts, one a line, through td.LLM workers, and prints JSON Lines."""

import argparse
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import ray
import tokendraw as td
from tokendraw.ray import local_ray


class Worker:
    """Ray makes one for each actor, so the model loads once for many batches."""

    def __init__(self, model: str, threads: int, max_tokens: int) -> None:
        self.llm = td.LLM(model, threads=threads)
        self.params = td.SamplingParams(max_tokens=max_tokens)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        try:
            results, errors = self.llm.generate(list(batch["prompt"]), self.params), {}
        except td.RowError as error:  # The other prompts of the batch have finished.
            results, errors = error.results, error.rows
        return batch | {
            "text": ["" if i in errors else one.outputs[0].text for i, one in enumerate(results)],
            "error": [str(errors.get(i, "")) for i in range(len(results))],
        }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("file", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="for each worker")
    parser.add_argument("--max-tokens", type=int, default=16)
    options = parser.parse_args()
    if min(options.workers, options.threads) < 1:
        parser.error("--workers and --threads must be at least 1")
    arguments = (options.model, options.threads, options.max_tokens)
    try:
        lines = options.file.read_text(encoding="utf-8-sig").split("\n")
        Worker(*arguments).llm.shutdown()  # A bad model fails here, and a download happens once.
    except UnicodeDecodeError:
        parser.error(f"{options.file} is not UTF-8")
    except (OSError, RuntimeError, ValueError) as error:
        parser.error(str(error))
    rows = [{"line": n, "prompt": line} for n, line in enumerate(lines, 1) if line.strip()]

    failed, output = False, sys.stdout
    # Ray prints its workers' logs to stdout.
    with redirect_stdout(sys.stderr), local_ray(num_cpus=options.workers * options.threads):
        ray.data.DataContext.get_current().execution_options.preserve_order = True
        results = ray.data.from_items(rows).map_batches(
            Worker,
            fn_constructor_args=arguments,
            compute=ray.data.ActorPoolStrategy(size=options.workers),
            num_cpus=options.threads,
            batch_size=32,
        )
        for row in results.iter_rows():
            failed |= bool(row["error"])
            print(json.dumps(row), file=output, flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
