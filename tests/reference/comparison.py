"""Compares the product's outputs and gradients with the reference model's, which runs in float32 on the CPU."""

import torch

from qa.backends.device import select_device
from qa.model.reader import Reader, compute_span_loss
from tests.corpus import load_inputs
from tests.reference.model import collate, collate_cases, compute_loss
from tests.reference.state_dict_mapping import build_reference_model, rename_tensors


def run_both_models(model_config, corpus, examples, context):
    """Return (actual, expected) log-probabilities of the real tokens, and the same pair for each gradient by name.

    Both are in training mode, with the dropout rates at zero.
    """
    config = model_config.model_copy(update={"layer_dropout": 0.0, "word_dropout": 0.0})
    torch.manual_seed(0)
    reader = Reader(config, corpus.vectors.shape[1])
    for parameter in reader.parameters():
        if not parameter.any():
            torch.nn.init.normal_(parameter)
    reference = build_reference_model(reader, corpus)

    inputs = load_inputs(corpus, examples, config.null_token, context)
    with context.configure_kernels():
        with context.autocast():
            log_probs = reader.to(context.device)(inputs)
        compute_span_loss(log_probs, inputs.answers).backward()
    batch, cases = collate(corpus.tokens, examples, config.null_token), collate_cases(corpus, examples, config)
    compute_loss(reference, *batch, cases=cases).backward()

    actual, expected = log_probs.detach().cpu(), torch.stack(reference(*batch[:2], cases), 1).detach()
    torch.testing.assert_close(actual.exp().sum(2), expected.exp().sum(2))
    is_real = (batch[0] != 0)[:, None].expand_as(expected)
    gradients = rename_tensors({name: parameter.grad.cpu() for name, parameter in reader.named_parameters()})
    gradient_pairs = {name: (gradients[name], parameter.grad) for name, parameter in reference.named_parameters()}
    return (actual[..., : expected.size(2)][is_real], expected[is_real]), gradient_pairs


def assert_equals_reference(model_config, corpus, examples, context=None, tolerance=2e-5):
    """For a float32 `context`."""
    outputs, gradients = run_both_models(model_config, corpus, examples, context or select_device("cpu", "float32"))
    torch.testing.assert_close(*outputs, atol=tolerance, rtol=tolerance)
    for name, (actual, expected) in gradients.items():
        error, size = (actual - expected).abs().max(), expected.abs().max()
        assert error <= 5 * tolerance * size + 1e-7, f"{name}: off by {error} in {size}"


def assert_approximates_reference(model_config, corpus, examples, context):
    """For a bfloat16 `context`. Rounding switches a few ReLUs and maxima, and each moves a whole gradient term."""
    outputs, gradients = run_both_models(model_config, corpus, examples, context)
    torch.testing.assert_close(*outputs, atol=0.1, rtol=0.03)
    actual, expected = (torch.cat([part.flatten() for part in side]) for side in zip(*gradients.values(), strict=True))
    assert 0 < (actual - expected).norm() < 0.15 * expected.norm(), (actual - expected).norm() / expected.norm()
