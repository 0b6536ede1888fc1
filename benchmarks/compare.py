"""Times the product beside the reference model on the CPU, and prints the table of docs/performance.md.

    python -m benchmarks.compare FILE [--variants NAME ...] [--score]

Each side has a process of its own, so the reference gets PyTorch's defaults. They take turns, so that a
machine whose speed wanders treats them alike.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

from qa.backends.process import tune_process
from qa.bench.timing import sample_batches
from qa.bench.training import load_paper_config, load_workload
from qa.config.params import read_params
from qa.data.batches import apply_length_limits, plan_epoch_batches
from qa.paths import PARAMS
from tests.corpus import build_cpu_trainer
from tests.reference.model import ReferenceModel, ReferenceTrainer, collate, collate_cases, find_best_spans

OUR_BATCHES_PER_ROUND = 6


@cache
def get_workload(path, study_variant):
    config, data = load_paper_config(study_variant)
    return load_workload(path, data, config.model.null_token)


@cache
def get_trainer(path, variant, baseline):
    tune_process()
    work = get_workload(path, baseline)
    return build_cpu_trainer(load_paper_config(variant)[0], work.corpus, work.examples, seed=0)


@cache
def get_reference_trainer(path, variant, baseline):
    config, corpus = load_paper_config(variant)[0], get_workload(path, baseline).corpus
    model = ReferenceModel(config.model, corpus.vectors, corpus.characters, corpus.traits)
    return ReferenceTrainer(model, config.recipe, corpus)


def time_training(side, key, batches):
    trainer = side(*key)
    start = time.perf_counter()
    float([trainer.step(batch) for batch in batches][-1])
    return time.perf_counter() - start


def time_scoring(key, indices):
    predictor, work = get_trainer(*key).predictor, get_workload(key[0], key[2])
    start = time.perf_counter()
    predictor.predict(work.examples[indices])[0].get_answers([work.questions[n].passage for n in indices], "joint", 0)
    return time.perf_counter() - start


def time_reference_scoring(key, indices):
    trainer, work = get_reference_trainer(*key), get_workload(key[0], key[2])
    model, examples = trainer.model.eval(), work.examples[indices]
    start = time.perf_counter()
    with torch.no_grad():
        passage, question, *_ = collate(trainer.corpus.tokens, examples, model.config.null_token, model.vectors.device)
        spans = find_best_spans(
            *model(passage, question, collate_cases(work.corpus, examples, model.config)),
            trainer.predictor.max_span_tokens,
            model.config.null_token,
        )
    first, last = (examples["passage"] + np.maximum(end.cpu().numpy() - model.config.null_token, 0) for end in spans)
    cuts = zip(indices, work.corpus.offsets[first, 0], work.corpus.offsets[last, 1], strict=True)
    assert len([work.questions[n].passage[a:b] for n, a, b in cuts]) == len(indices)
    return time.perf_counter() - start


def measure_matmul_rate(key):
    """FLOP/s of PyTorch's fastest large matrix product, in the precision that the product trains in."""
    context = get_trainer(*key).context
    x = torch.randn(2048, 2048, device=context.device, dtype=torch.bfloat16 if context.bfloat16 else torch.float32)
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        float((x @ x)[0, 0])
        seconds.append(time.perf_counter() - start)
    return 2 * 2048**3 / min(seconds)


def count_useful_flops(key, examples):
    """Of the weight matrices on real tokens, forward and backward. Attention and characters are left out."""
    model = get_trainer(*key).model
    passage, question = (int(examples[f"{part}_length"].sum()) for part in ("passage", "question"))
    tokens = {
        "embedding.": passage + question,
        "encoder.": passage + question,
        "question_encoder.": question,
        "priming.": 0,
    }
    matrices = [(n, p.numel()) for n, p in model.named_parameters() if "weight" in n and "char_cnn" not in n]
    flops = sum(
        6 * size * next((count for part, count in tokens.items() if f".{part}" in f".{name}"), passage)
        for name, size in matrices
    )
    return flops - (0 if model.config.char_cnn else 2 * matrices[0][1] * (passage + question))  # frozen inputs


def compare_training(key, rounds, product_pool, reference_pool):
    recipe = load_paper_config(key[1])[0].recipe
    examples = apply_length_limits(get_workload(key[0], key[2]).examples, recipe)
    bucketed, shuffled = (
        plan_epoch_batches(examples, recipe.model_copy(update={"bucketing": b}), 0, 0) for b in (True, False)
    )
    sides = [
        (product_pool, get_trainer, sample_batches(bucketed, rounds * OUR_BATCHES_PER_ROUND)),
        (reference_pool, get_reference_trainer, sample_batches(shuffled, rounds)),
        (reference_pool, get_reference_trainer, sample_batches(bucketed, rounds)),
    ]
    product_pool.submit(time_training, get_trainer, key, sample_batches(bucketed, 3)).result()
    reference_pool.submit(time_training, get_reference_trainer, key, [shuffled[0][:8]]).result()
    seconds, rates = np.zeros(3), []
    for turn in range(rounds):
        seconds += [
            pool.submit(time_training, side, key, batches[turn::rounds]).result() for pool, side, batches in sides
        ]
        rates.append(product_pool.submit(measure_matmul_rate, key).result())
    fast, plain, sorted_ = [sum(map(len, batches)) for *_, batches in sides] / seconds
    flops = product_pool.submit(count_useful_flops, key, np.concatenate(sides[0][2])).result()
    share = f"{flops / seconds[0] / np.median(rates):.0%} of {np.median(rates) / 1e9:.0f}"
    return f"{fast:.0f} | {plain:.1f} | {sorted_:.1f} | {fast / plain:.1f}× | {fast / sorted_:.1f}× | {share}"


def compare_scoring(key, rounds, product_pool, reference_pool):
    """We score the whole file. The reference scores a spread of its batches, which are in file order."""
    examples, size = get_workload(key[0], key[2]).examples, load_paper_config(key[1])[0].recipe.batch_size
    everything = np.arange(len(examples))
    batches = sorted(np.split(everything, everything[size::size]), key=lambda b: examples["passage_length"][b].max())
    count = 3 * rounds
    chosen = [batches[int((n + 0.5) * len(batches) / count)] for n in range(count)]
    product_pool.submit(time_scoring, key, everything[:size]).result()
    reference_pool.submit(time_reference_scoring, key, everything[:8]).result()
    theirs = sum(reference_pool.submit(time_reference_scoring, key, batch).result() for batch in chosen[::2])
    seconds = product_pool.submit(time_scoring, key, everything).result()
    theirs += sum(reference_pool.submit(time_reference_scoring, key, batch).result() for batch in chosen[1::2])
    fast, plain, rate = (
        len(examples) / seconds,
        sum(map(len, chosen)) / theirs,
        product_pool.submit(measure_matmul_rate, key).result(),
    )
    share = product_pool.submit(count_useful_flops, key, examples).result() / 3 / seconds / rate
    return f"{fast:.0f} | {plain:.1f} | {fast / plain:.1f}× | {share:.0%} of {rate / 1e9:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--variants", nargs="+")
    parser.add_argument("--score", action="store_true", help="time scoring the file instead of training on it")
    parser.add_argument("--rounds", type=int, default=4)
    options = parser.parse_args()
    params = read_params(PARAMS)
    columns = ["reference", "× reference"] if options.score else ["reference", "bucketed", "× reference", "× bucketed"]
    print(f"| variant | ours | {' | '.join(columns)} | share of GFLOP/s |\n|---|{'--:|' * (len(columns) + 2)}")
    for variant in options.variants or params.variants:
        key = options.file, variant, params.studies[load_paper_config(variant)[0].study].baseline
        get_workload(key[0], key[2])  # before the fork, so that both sides inherit it
        with (
            ProcessPoolExecutor(1, get_context("fork")) as product_pool,
            ProcessPoolExecutor(1, get_context("fork")) as reference_pool,
        ):
            row = (compare_scoring if options.score else compare_training)(
                key, options.rounds, product_pool, reference_pool
            )
        print(f"| `{variant}` | {row} |", flush=True)


if __name__ == "__main__":
    main()
