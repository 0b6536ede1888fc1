from contextlib import nullcontext
from itertools import product

import numpy as np
import pytest
import torch

from qa import kernels
from qa.backends.cpu.jit import has_native_bfloat16
from qa.data.batches import make_batch
from qa.model.reader import Reader, compute_span_loss
from tests.conftest import build_plan
from tests.corpus import load_inputs, make_random_corpus
from tests.reference.comparison import assert_equals_reference

LATER = ["word_features", "aligned_question", "residual_attention", "no_answer_head", "sequence_dropout"]
EXTRAS = {name: {"parent": "baseline", name: True} for name in LATER} | {"tuned": {"parent": "basic", "tuned_words": 5}}
EXTRAS["everything"] = {"parent": "pointnet", "pointnet_priming": True, "answer_pointer": True, "tuned_words": 5}
EXTRAS["everything"] |= dict.fromkeys([*LATER, "self_attention"], True)
PAPER = build_plan({f"variants.{name}": entry for name, entry in EXTRAS.items()}, "paper").runs
VARIANTS = list(PAPER)
LENGTHS = [23, 1, 9, 16, 2, 23, 5, 12, 7, 19, 3]  # more than one of the kernel's blocks of rows


def run(reader, corpus, examples, **options):
    return reader(load_inputs(corpus, examples, reader.config.null_token, **options))


@pytest.mark.parametrize("path", [nullcontext, kernels.use_reference_backend])
@pytest.mark.parametrize("variant", VARIANTS)
def test_outputs_and_gradients_equal_the_reference_model(variant, path):
    config = PAPER[variant].model
    with path():
        assert_equals_reference(config, *make_random_corpus(LENGTHS, config.null_token))


@pytest.mark.parametrize("base", ["baseline", "basic", "bidaf"])
@pytest.mark.parametrize("char_cnn", ["baseline", "char_multi", "char_deep"])
def test_every_combination_of_layers_equals_the_reference_model(base, char_cnn):
    switches = ["self_attention", "pointnet", "pointnet_priming", "answer_pointer"]
    for values in product([False, True], repeat=len(switches)):
        changes = dict(zip(switches, values, strict=True), hidden_size=7, char_cnn=PAPER[char_cnn].model.char_cnn)
        config = PAPER[base].model.model_copy(update=changes)
        assert_equals_reference(config, *make_random_corpus([9, 4, 6], config.null_token))


@pytest.mark.parametrize("variant", VARIANTS)
def test_an_output_depends_on_neither_its_batch_nor_its_padding(variant):
    config = PAPER[variant].model
    corpus, examples = make_random_corpus(LENGTHS, config.null_token)
    second_question = examples[:3].copy()
    second_question[["question", "question_length"]] = examples[["question", "question_length"]][3:6]
    examples = np.concatenate([examples, second_question])
    reader = Reader(config, 12).eval()
    together = run(reader, corpus, examples, share_passages=True)
    for number, length in enumerate(examples["passage_length"] + config.null_token):
        alone = run(reader, corpus, examples[number : number + 1])
        torch.testing.assert_close(alone[0, :, :length], together[number, :, :length], atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("variant", ["char_multi", "bidaf_char"])
def test_the_dropout_path_is_the_same_function(variant):
    config = PAPER[variant].model.model_copy(update={"layer_dropout": 1e-9, "word_dropout": 1e-9})
    corpus, examples = make_random_corpus(LENGTHS, config.null_token)
    reader = Reader(config, 12)
    answers = torch.from_numpy(make_batch(corpus, examples, config.null_token).answers)
    losses = [compute_span_loss(run(reader.train(mode), corpus, examples), answers) for mode in (True, False)]
    torch.testing.assert_close(*losses)
    gradients = [torch.autograd.grad(loss, list(reader.parameters())) for loss in losses]
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=1e-3)


@pytest.mark.skipif(not has_native_bfloat16(), reason="needs bfloat16 instructions")
@pytest.mark.parametrize("path", [nullcontext, kernels.use_reference_backend])
@pytest.mark.parametrize("variant", VARIANTS)
def test_bfloat16_gradients_point_the_same_way(variant, path):
    config = PAPER[variant].model
    corpus, examples = make_random_corpus(LENGTHS, config.null_token)
    torch.manual_seed(0)
    reader = Reader(config, 12).eval()
    answers = torch.from_numpy(make_batch(corpus, examples, config.null_token).answers)
    gradients = []
    for low in (False, True):
        with path(), torch.autocast("cpu", torch.bfloat16, enabled=low):
            loss = compute_span_loss(run(reader, corpus, examples), answers)
        gradients.append(torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(reader.parameters()))]))
    # Rounding switches a few ReLUs and maxima, and each switch moves a whole term of the gradient.
    assert 0 < (gradients[0] - gradients[1]).norm() < 0.15 * gradients[0].norm()


@pytest.mark.parametrize(("profile", "bound", "deviation"), [("paper", 0.1225, 0.1), ("cpu", 1.173, 1)])
def test_initial_scales(profile, bound, deviation):
    """The course starter's are those of `xavier_uniform_` on [1, 1, 200], and of its character vectors."""
    torch.manual_seed(0)
    parameters = dict(Reader(build_plan(profile=profile).runs["char_single"].model, 300).named_parameters())
    assert parameters["attention.product_weight"].abs().max().item() == pytest.approx(bound, abs=0.005)
    assert parameters["embedding.words.char_cnn.embedding"].std().item() == pytest.approx(deviation, rel=0.03)
