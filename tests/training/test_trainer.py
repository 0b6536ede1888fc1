import numpy as np
import pytest
import torch

from qa.errors import UserError
from qa.inference import predictor as predictor_module
from qa.model.rnn import BiRNN
from qa.training.optimizer import compute_learning_rate
from qa.training.trainer import create_optimizer
from tests.conftest import build_plan
from tests.corpus import build_cpu_trainer, make_random_corpus
from tests.reference.model import ReferenceTrainer
from tests.reference.state_dict_mapping import build_reference_model, rename_tensors


def build_config(variant="baseline", **settings):
    small = {"hidden_size": 6, "layer_dropout": 0, "precision": "float32", "device": "cpu"}
    return build_plan({"variants.it": {"parent": variant} | small | settings}, profile="paper").runs["it"]


@pytest.mark.parametrize(("optimizer", "rate"), [("adadelta", 0.5), ("adam", 0.003), ("rmsprop", 0.001)])
def test_steps_equal_torch_optim_with_clipping_and_the_average(optimizer, rate):
    config = build_config(optimizer=optimizer, learning_rate=rate, schedule="constant", clip_norm=0.1, ema=0.35)
    corpus, examples = make_random_corpus([9, 4, 6, 12])
    trainer = build_cpu_trainer(config, corpus, examples, seed=0)
    reference = ReferenceTrainer(build_reference_model(trainer.model, corpus), config.recipe, corpus)
    start = trainer.optimizer.weights.clone()
    for step in range(8):
        assert trainer.step(examples[step % 2 :]).item() == pytest.approx(
            reference.step(examples[step % 2 :]), abs=1e-4
        )
    assert (trainer.optimizer.weights - start).abs().max() > 0.005
    torch.testing.assert_close(
        rename_tensors(trainer.model.state_dict()), reference.model.state_dict(), atol=2e-4, rtol=0
    )
    with trainer.optimizer.swap_weights(trainer.optimizer.ema_weights):
        torch.testing.assert_close(rename_tensors(trainer.model.state_dict()), reference.average, atol=2e-4, rtol=0)


@pytest.mark.parametrize("bfloat16", [False, True])
def test_muon_equals_torch_optim_on_matrices_and_adamw_on_the_rest(bfloat16):
    config = build_config(optimizer="muon", weight_decay=0.5, clip_norm=1e9, beta2=0.9)
    torch.manual_seed(0)
    model = torch.nn.ModuleList([torch.nn.Linear(20, 5), torch.nn.Embedding(9, 7), BiRNN(config.model, 8)])

    def split_directions(tensors):  # each direction of an RNN is a matrix of its own
        return [piece.detach().clone() for tensor in tensors for piece in (tensor if tensor.dim() == 3 else [tensor])]

    start, theirs, ours = (
        split_directions(model.parameters()),
        split_directions(model.parameters()),
        create_optimizer(model, config.recipe, bfloat16),
    )
    muon = torch.optim.Muon([theirs[0], *theirs[3:7]], 0.05, 0.5, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    adamw = torch.optim.AdamW([*theirs[1:3], *theirs[7:]], 0.05, (0.9, 0.9), weight_decay=0.5)
    for step in range(1, 6):
        gradients = list(map(torch.randn_like, model.parameters()))
        ours.apply_gradients(gradients, torch.from_numpy(ours.pack_scalars(0.05, step)))
        for piece, gradient in zip(theirs, split_directions(gradients), strict=True):
            piece.grad = gradient
        muon.step()
        adamw.step()
    for before, mine, other in zip(start, split_directions(model.parameters()), theirs, strict=True):
        assert (mine - other).norm() < 0.03 * (other - before).norm()  # torch's iteration is always bfloat16


@pytest.mark.parametrize(
    ("variant", "parts", "count"),
    [("char_multi", (".char_cnn.",), 7), ("pointnet", ("pointnet.attention.first", "pointnet.attention.second"), 4)],
)
def test_under_muon_convolutions_take_a_tenth_of_adams_step(variant, parts, count):
    model = build_cpu_trainer(build_config(variant), *make_random_corpus([9, 4]), seed=0).model
    before = {name: p.detach().clone() for name, p in model.named_parameters()}
    optimizer = create_optimizer(model, build_config(optimizer="muon", clip_norm=1e9).recipe, bfloat16=False)
    optimizer.apply_gradients(
        list(map(torch.ones_like, model.parameters())), torch.from_numpy(optimizer.pack_scalars(0.5, 1))
    )
    moved = {name: (before[name] - p).mean().item() for name, p in model.named_parameters()}
    steps = [step for name, step in moved.items() if any(part in name for part in parts)]
    assert steps == pytest.approx([0.05] * count, abs=1e-5)
    assert moved["attention.product_weight"] == pytest.approx(0.5, abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "rates"),
    [
        ({"schedule": "constant"}, [1, 1, 1, 1, 1, 1]),
        ({"schedule": "exponential", "epoch_decay": 0.5}, [1, 1, 0.5, 0.5, 0.25, 0.25]),
        ({"schedule": "linear", "warmup": 0.34}, [1 / 3, 2 / 3, 1, 0.75, 0.5, 0.25]),
    ],
)
def test_schedules(settings, rates):
    recipe = build_config(learning_rate=1, **settings).recipe
    assert [compute_learning_rate(recipe, step, 2, 6) for step in range(6)] == pytest.approx(rates)


def test_unanswerable_questions_need_a_null_token():
    with pytest.raises(UserError, match="null_token"):
        build_cpu_trainer(build_config("basic"), *make_random_corpus([5, 5]), seed=0)


@pytest.mark.parametrize("variant", ["self_attention", "basic"])
def test_a_very_long_passage_among_short_ones_is_read_whole(variant, monkeypatch):
    config = build_config(variant)
    corpus, examples = make_random_corpus([20] * 30 + [5000, 450] + [20] * 32, config.model.null_token)
    predictor = build_cpu_trainer(config, corpus, examples, seed=0).predictor
    sizes = []
    predictor.model.register_forward_hook(lambda _, __, out: sizes.append(len(out) * out.shape[2]))
    together, _ = predictor.predict(examples)
    assert max(sizes) < 12_000
    for number in (0, 30, 31, 63):
        assert np.array_equal(predictor.predict(examples[number : number + 1])[0].spans[0], together.spans[number])
    ((_, log_probs),) = predictor.iterate_log_probs(examples[30:31])
    assert log_probs.shape == (1, 2, 5000 + config.model.null_token) and log_probs.min() > -20
    assert log_probs.exp().sum(2).numpy() == pytest.approx(1, abs=1e-3)

    monkeypatch.setattr(
        predictor_module, "MAX_UNSPLIT_TOKENS", 400
    )  # this small model forgets within the windows' margin
    ((_, stitched),) = predictor.iterate_log_probs(examples[31:32])
    monkeypatch.undo()
    ((_, whole),) = predictor.iterate_log_probs(examples[31:32])
    assert np.corrcoef(stitched[0, 0], whole[0, 0, : stitched.shape[2]])[0, 1] > 0.95
