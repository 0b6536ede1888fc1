import pytest
import torch

from qa.model.embedding import Embedding
from qa.model.layers.pointnet import PointNet
from qa.model.reader import Reader, create_reader_state
from qa.model.rnn import BiRNN
from tests.conftest import build_plan
from tests.corpus import build_cpu_trainer, load_inputs, make_random_corpus

PAPER = build_plan(profile="paper").runs


@pytest.mark.parametrize(("variant", "count"), [("char_multi", 157_250), ("char_deep", 150_058)])
def test_convolution_parameters(variant, count):
    characters = Reader(PAPER[variant].model, 300).embedding.words["char_cnn"]
    assert sum(p.numel() for p in characters.convolutions.parameters()) == count


def test_char_multi_concatenates_to_750():
    assert Reader(PAPER["char_multi"].model, 300).embedding.layers[0].weight.shape == (100, 750)


def test_pointnet_ignores_word_order_and_padding_but_not_words():
    torch.manual_seed(0)
    net, question, mask = PointNet(6, 5), torch.randn(1, 8, 6), torch.arange(8)[None] < 5
    vector = net(question, mask)
    torch.testing.assert_close(net(question[:, [3, 0, 4, 2, 1, 7, 7, 7]], mask), vector)
    assert not torch.allclose(net(question[:, [5, 1, 2, 3, 4, 7, 7, 7]], mask), vector)


def test_word_dropout_takes_every_occurrence_in_the_passage_and_nothing_else():
    torch.manual_seed(0)
    changes = {"layer_dropout": 0.0, "highway_layers": 0, "word_dropout": 0.3}
    embedding = Embedding(PAPER["char_single"].model.model_copy(update=changes), 12)
    corpus, examples = make_random_corpus([120] * 60)
    inputs = load_inputs(corpus, examples, null_token=False)
    state = create_reader_state(inputs)
    (passage, question), (whole_passage, whole_question) = embedding.train()(state), embedding.eval()(state)

    assert torch.equal(question, whole_question)
    assert torch.equal(passage[..., 12:], whole_passage[..., 12:])  # the characters
    has_vector = whole_passage[..., :12].any(2)
    dropped = has_vector & ~passage[..., :12].any(2)
    torch.testing.assert_close(passage[~dropped][:, :12], whole_passage[~dropped][:, :12] / 0.7)
    assert 0.26 < dropped.sum() / has_vector.sum() < 0.34
    gone = [set(words[row].tolist()) for words, row in zip(inputs.passages, dropped, strict=True)]
    assert all(
        not own & set(words[~row].tolist()) for own, words, row in zip(gone, inputs.passages, dropped, strict=True)
    )
    assert len(set(map(frozenset, gone))) == len(gone)  # each example draws its own


def test_dot_product_start():
    weights = [
        Reader(build_plan(profile=p).runs["baseline"].model, 8).attention.product_weight for p in ("paper", "cpu")
    ]
    assert [round(w.mean().item()) for w in weights] == [0, 1]


def test_sequence_dropout_takes_a_unit_at_every_position_or_none():
    torch.manual_seed(0)
    rnn = BiRNN(PAPER["baseline"].model.model_copy(update={"sequence_dropout": True}), 6)
    inputs, lengths = torch.randn(20, 9, 6), torch.full([20], 9)
    kept = rnn.train()(inputs, lengths) != 0
    assert torch.equal(kept.any(1), kept.all(1)) and 0.77 < kept.float().mean() < 0.83
    assert len(kept[:, 0].unique(dim=0)) == 20 and rnn.eval()(inputs, lengths).all()


def test_unanswerable_questions_can_be_repeated():
    config = build_plan({"variants.baseline.unanswerable_repeats": 3}).runs["baseline"]
    trainer = build_cpu_trainer(config, *make_random_corpus([5, 6, 7]), seed=0)
    assert (trainer.examples["passage_length"].tolist(), trainer.distinct_example_count) == ([5, 5, 5, 6, 7], 3)
