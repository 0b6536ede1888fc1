"""Each fused kernel against its plain PyTorch definition, on shapes that do not fill a vector or a tile."""

import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qa import kernels
from qa.backends.cpu import matrices
from qa.backends.cpu.jit import has_native_bfloat16
from tests.conftest import ROOT

SIZE = st.integers(1, 40)
LENGTHS = st.lists(st.integers(1, 19), min_size=1, max_size=11).map(torch.tensor)
TYPES = st.sampled_from([torch.float32, *[torch.bfloat16] * has_native_bfloat16()])


def make_random_tensor(*shape, scale=1.0):
    return (torch.randn(shape) * scale).requires_grad_()


@pytest.fixture(autouse=True, scope="module")
def tile_even_the_smallest_products():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matrices, "_MIN_MULTIPLICATIONS", 0)
        patch.setattr(matrices, "_USE_TILES", True)
        yield


def assert_equals_plain_pytorch(function, *arguments):
    def run():
        out = function(*arguments)
        weights = torch.randn(out.shape, generator=torch.Generator().manual_seed(0))
        return out, *torch.autograd.grad((out * weights).sum(), [a for a in arguments if a.requires_grad])

    with kernels.use_reference_backend():
        expected = run()
    torch.testing.assert_close(run(), expected, atol=1e-4, rtol=1e-4)


@given(LENGTHS, SIZE, SIZE, st.sampled_from([3, 4]))
def test_rnn(lengths, size, hidden, gates):
    torch.manual_seed(0)
    batch, rows = len(lengths), gates * hidden
    weights = (
        make_random_tensor(2, rows, size, scale=0.3),
        make_random_tensor(2, rows, hidden, scale=0.2),
        make_random_tensor(2, rows),
        make_random_tensor(2, rows),
    )
    assert_equals_plain_pytorch(
        kernels.bidirectional_rnn,
        make_random_tensor(batch, 20, size),
        lengths,
        *weights,
        make_random_tensor(batch, 2 * hidden),
    )


@given(LENGTHS, SIZE, st.sampled_from([1.0, 4.0]))
def test_additive_scores(lengths, hidden, scale):
    torch.manual_seed(0)
    mask = torch.arange(19) < lengths[:, None]
    queries, keys = (make_random_tensor(len(lengths), 19, hidden, scale=scale) for _ in range(2))
    assert_equals_plain_pytorch(
        lambda *a: kernels.additive_scores(*a) * mask[:, None] * mask[..., None],
        queries,
        keys,
        make_random_tensor(hidden),
        lengths,
    )


@given(LENGTHS, SIZE, st.integers(1, 16))
def test_convolve_and_pool(lengths, filters, width):
    torch.manual_seed(0)
    symbols = torch.randint(1, 256, (len(lengths), 16)) * (torch.arange(16) < lengths[:, None] - 1)
    assert_equals_plain_pytorch(
        kernels.convolve_and_pool,
        symbols,
        make_random_tensor(256, 5),
        make_random_tensor(filters, 5, width),
        make_random_tensor(filters),
    )


@given(SIZE, SIZE, SIZE)
def test_pointwise_operations(rows, size, other):
    torch.manual_seed(0)
    assert_equals_plain_pytorch(
        kernels.join_products,
        make_random_tensor(2, rows, size),
        make_random_tensor(2, rows, size),
        make_random_tensor(2, 1, size),
    )
    assert_equals_plain_pytorch(kernels.narrow_linear, make_random_tensor(2, rows, size), make_random_tensor(2, size))
    assert_equals_plain_pytorch(kernels.lookup, make_random_tensor(rows, size), torch.randint(rows, (other,)))
    assert_equals_plain_pytorch(
        kernels.linear, make_random_tensor(3, rows, size), make_random_tensor(other, size), make_random_tensor(other)
    )
    assert_equals_plain_pytorch(kernels.bmm, make_random_tensor(3, 3 * rows, size), make_random_tensor(3, size, other))
    assert_equals_plain_pytorch(
        kernels.pool, make_random_tensor(3, 3 * rows, other), make_random_tensor(3, 3 * rows, size)
    )


@given(st.integers(1, 700), st.integers(1, 120), st.integers(1, 120), TYPES)
def test_products_of_small_integers_are_exact(tokens, depth, width, dtype):
    torch.manual_seed(0)
    x, weight, wide = (
        torch.randint(-1, 2, shape).to(dtype) for shape in [(tokens, depth), (depth, width), (tokens, width + 3)]
    )
    assert torch.equal(matrices.matmul(x, weight).double(), x.double() @ weight.double())
    assert torch.equal(matrices.outer(x, wide[:, 3:]).double(), x.double().T @ wide[:, 3:].double())
    xs, weights = torch.stack([x, -x.flip(0)]), torch.stack([weight, weight.flip(1)])
    assert torch.equal(matrices.matmul(xs, weights).double(), xs.double() @ weights.double())
    assert torch.equal(matrices.outer(xs, xs.flip(2)).double(), xs.double().mT @ xs.flip(2).double())


@pytest.mark.parametrize("drop", [kernels.dropout, lambda x, rate: kernels.lookup(x, torch.arange(len(x)), rate)])
def test_dropout_is_elementwise_independent_and_its_own_gradient(drop):
    torch.manual_seed(0)
    x = torch.ones(2000, 203, requires_grad=True)
    first, second = drop(x, 0.2), drop(x, 0.2)
    assert first.unique().tolist() == [0, 1.25]
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)
    mask, other = (first == 0).float(), (second == 0).float()
    assert abs(mask.mean() - 0.2) < 0.003 and (mask.mean(0) - 0.2).abs().max() < 0.04
    for neighbour in (other, other.roll(1, 1), mask.roll(1, 0), mask.roll(1, 1), mask.roll(16, 1)):
        assert abs((mask * neighbour).mean() - 0.04) < 0.0015


@pytest.mark.parametrize("gates", [3, 4])
def test_dropout_inside_the_rnn_is_dropout_after_it(gates):
    lengths, rows = torch.tensor([7, 3, 5]), gates * 21
    tensors = (
        make_random_tensor(3, 7, 5),
        make_random_tensor(2, rows, 5),
        make_random_tensor(2, rows, 21, scale=0.2),
        make_random_tensor(2, rows),
        make_random_tensor(2, rows),
    )

    def run(inside, after):
        torch.manual_seed(1)
        out = kernels.dropout(kernels.bidirectional_rnn(tensors[0], lengths, *tensors[1:], None, inside), after)
        return out, *torch.autograd.grad(out.sum(), tensors)

    torch.testing.assert_close(run(0.3, 0), run(0, 0.3), atol=1e-4, rtol=1e-4)


def test_nan_is_not_swallowed_by_a_saturating_gate():
    x = torch.tensor([[[float("nan")]], [[1e30]]])
    out = kernels.bidirectional_rnn(x, torch.tensor([1, 1]), *torch.ones(2, 2, 4, 1), *torch.ones(2, 2, 4))
    assert out[0].isnan().all()
    torch.testing.assert_close(out[1], torch.ones(1, 2).tanh())


def test_additive_scores_with_large_projections_that_cancel():
    queries, keys = torch.full((1, 1, 1), 30.0), torch.full((1, 1, 1), -29.0)
    assert kernels.additive_scores(queries, keys, torch.ones(1), torch.tensor([1])).item() == pytest.approx(0.761594)


@pytest.mark.slow
@pytest.mark.parametrize("is_writable", [True, False])
def test_numba_cache_directory_is_used_if_it_is_writable(is_writable, tmp_path):
    (tmp_path / "file").touch()
    code = "import torch; from qa import kernels; kernels.dropout(torch.ones(3), 0.5)"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / ("cache" if is_writable else "file/cache"))}
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=environment, check=True)
    assert any(tmp_path.rglob("*.nbc")) == is_writable
