"""Which examples go together, and their padded arrays."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qa.config.run import TrainingConfig
from qa.data.prepared import NULL, PADDING, Corpus

_POOL_BATCHES = 64  # sorted by length at a time: enough to cut padding to a few percent, few enough to mix


@dataclass(frozen=True)
class BatchSizing:
    """Sizes are rounded up so that shapes recur, for libraries that plan per shape and for CUDA graphs."""

    passage_multiple: int = 4
    question_multiple: int = 4
    word_multiple: int = 256
    evaluation_tokens: int = 8192  # of the passages in one evaluation batch


DEFAULT_SIZING = BatchSizing()


@dataclass(frozen=True)
class Batch:
    """B questions on P passages, written in the batch's own U distinct words. Word 0 is padding."""

    words: np.ndarray  # [U] ids in the corpus
    passages: np.ndarray  # [P, N]
    passage_lengths: np.ndarray  # [P]
    questions: np.ndarray  # [B, M]
    question_lengths: np.ndarray  # [B]
    passage_cases: np.ndarray  # [P, N]
    question_cases: np.ndarray  # [B, M]
    passage_of: np.ndarray | None  # [B], where questions share passages; otherwise P = B
    answers: np.ndarray  # [B, 2] positions in `passages`

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}


def _round_up[Size: (int, np.ndarray)](size: Size, multiple: int) -> Size:
    return -(-size // multiple) * multiple


def _gather_padded_sequences(
    corpus: Corpus, starts: np.ndarray, lengths: np.ndarray, multiple: int, lead: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The tokens and the cases of each sequence, after `lead` zeros and before zeros to a common width."""
    columns = np.arange(_round_up(int(lengths.max()) + lead, multiple)) - lead
    indices, inside = starts[:, None] + columns, (columns >= 0) & (columns < lengths[:, None])
    return corpus.tokens.take(indices, mode="clip") * inside, corpus.cases.take(indices, mode="clip") * inside


def make_batch(
    corpus: Corpus,
    examples: np.ndarray,
    null_token: bool,
    share_passages: bool = False,
    sizing: BatchSizing = DEFAULT_SIZING,
) -> Batch:
    owners, passage_of = examples, None
    if share_passages:
        _, first, passage_of = np.unique(examples["passage"], return_index=True, return_inverse=True)
        owners = examples[first]
    passages, passage_cases = _gather_padded_sequences(
        corpus, owners["passage"], owners["passage_length"], sizing.passage_multiple, null_token
    )
    if null_token:
        passages[:, 0] = NULL
    questions, question_cases = _gather_padded_sequences(
        corpus, examples["question"], examples["question_length"], sizing.question_multiple
    )
    # Marking the words is several times faster than np.unique, and a GPU waits for this function.
    is_present = np.zeros(len(corpus.vectors), bool)
    is_present[PADDING] = is_present[passages] = is_present[questions] = True
    present = np.flatnonzero(is_present)
    words = np.zeros(_round_up(len(present), sizing.word_multiple), np.int64)
    local_ids = np.empty(len(is_present), np.int64)
    words[: len(present)], local_ids[present] = present, np.arange(len(present))
    return Batch(
        words=words,
        passages=local_ids.take(passages),
        passage_lengths=owners["passage_length"].astype(np.int64) + null_token,
        questions=local_ids.take(questions),
        question_lengths=examples["question_length"].astype(np.int64),
        passage_cases=passage_cases,
        question_cases=question_cases,
        passage_of=passage_of,
        answers=np.stack([examples["start"], examples["end"]], 1).astype(np.int64) + null_token,
    )


def apply_length_limits(examples: np.ndarray, recipe: TrainingConfig) -> np.ndarray:
    """The examples to train on: long ones are dropped, or cut to a window around the answer."""
    limit = recipe.max_passage_tokens
    answer_lengths = examples["end"] - examples["start"] + 1
    if recipe.long_examples == "drop":
        keep = (examples["passage_length"] <= limit) & (examples["question_length"] <= recipe.max_question_tokens)
        return examples[keep & (answer_lengths <= (recipe.max_answer_tokens or limit))]

    cut = examples[answer_lengths <= limit]
    answerable, slack = cut["start"] >= 0, np.maximum(cut["passage_length"] - limit, 0)
    # Any window that holds the answer is as likely as another, so position gives nothing away.
    earliest = np.where(answerable, np.maximum(cut["end"] - limit + 1, 0), 0)
    latest = np.where(answerable, np.minimum(cut["start"], slack), slack)
    shift = np.random.default_rng(0).integers(earliest, latest + 1, dtype=np.int32)
    cut["passage"] += shift
    cut["start"] -= shift * answerable
    cut["end"] -= shift * answerable
    cut["passage_length"] = np.minimum(cut["passage_length"], limit)
    cut["question_length"] = np.minimum(cut["question_length"], recipe.max_question_tokens)
    return cut


def plan_epoch_batches(examples: np.ndarray, recipe: TrainingConfig, seed: int, epoch: int) -> list[np.ndarray]:
    """Every example once. The order depends on the seed and the epoch alone, so all variants share it."""
    random = np.random.default_rng([seed, epoch])
    order, size = random.permutation(len(examples)), recipe.batch_size
    if recipe.bucketing:
        pools = np.arange(len(order)) // (size * _POOL_BATCHES)
        order = order[np.lexsort((examples["passage_length"][order], pools))]
    return [examples[order[start : start + size]] for start in random.permutation(range(0, len(order), size))]


def plan_evaluation_batches(examples: np.ndarray, sizing: BatchSizing = DEFAULT_SIZING) -> Iterator[np.ndarray]:
    """Indices of examples of one padded length, a passage's questions together, within a budget of tokens."""
    order = np.lexsort((examples["passage"], examples["passage_length"]))
    widths = _round_up(examples["passage_length"][order] + 1, sizing.passage_multiple)
    for width in np.unique(widths).tolist():
        group, size = order[widths == width], _round_up(max(1, sizing.evaluation_tokens // width), 8)
        yield from np.split(group, range(size, len(group), size))
