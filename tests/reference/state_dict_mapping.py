"""Carries the product's weights, or gradients, over to the reference model's names and shapes."""

import re

import torch.nn.functional as F

from tests.reference.model import ReferenceModel

RENAMES = {
    r"(after_embedding|after_attention|before_modeling|output\.after_heads|embedding\.words)\.": "",  # the slots
    r"char_cnn": "characters",
    r"tuned_words\.": "",
    r"matching\.": "",
    r"residual_attention\.rnn": "residual_rnn",
    r"residual_attention\.": "",
    r"no_answer\.hidden": "null1",
    r"no_answer": "null2",
    r"embedding\.layers\.0": "projection",
    r"embedding\.layers\.(\d+)\.(gate|transform)": lambda match: f"{match[2]}s.{int(match[1]) - 1}",
    r"attention\.passage_weight": "w_c",
    r"attention\.question_weight": "w_q",
    r"attention\.product_weight": "w_cq",
    r"pointnet\.question_encoder\.first": "point1",
    r"pointnet\.question_encoder\.second": "point2",
    r"pointnet\.attention\.first": "local1",
    r"pointnet\.attention\.second": "local2",
    r"pointnet\.attention\.projection": "point_out",
    r"pointnet\.priming": "prime",
    r"self_attention\.rnn": "matcher",
    r"self_attention\.key": "W",
    r"self_attention\.query": "W_prime",
    r"self_attention\.weight": "w",
    r"output\.(start|end)_head": r"\1_m",
    r"output\.": "",
}


def rename_tensors(tensors):
    out = {}
    for name, tensor in tensors.items():
        for pattern, replacement in RENAMES.items():
            name = re.sub("^" + pattern, replacement, name)
        owner, _, part = name.rpartition(".")
        if part.endswith(("_ih", "_hh")):
            out[f"{owner}.cell.{part}_l0"], out[f"{owner}.cell.{part}_l0_reverse"] = tensor
        elif owner == "flow_heads":
            out["start_g.weight"], out["end_g.weight"] = tensor.split(1)
        elif name == "characters.embedding":
            out["characters.table.weight"] = F.pad(tensor, (0, 0, 1, 0))
        else:
            out[name] = tensor
    return out


def build_reference_model(reader, corpus):
    reference = ReferenceModel(reader.config, corpus.vectors, corpus.characters, corpus.traits)
    reference.load_state_dict(rename_tensors(reader.state_dict()))
    return reference
