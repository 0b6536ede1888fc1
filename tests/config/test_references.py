"""Names that refer to nothing, and edits that another key overrides."""

import pytest

from qa.config.params import Params, validate_config
from qa.config.references import BUILT_IN_VARIANTS
from qa.config.shadowing import find_shadowed_edits
from qa.errors import UserError
from tests.conftest import PARAMS, build_plan, edit_params

OWN = {"variants.mine": {"study": "squad2"}, "claims": [{"variant": "mine", "expect": "higher"}]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"studies.squad2.baseline": "basline"}, "studies.squad2.baseline: .*Did you mean `baseline`"),
        ({"profiles.cpu.variants.best_sqad1": {"epochs": 1}}, "profiles.cpu.variants.best_sqad1: .*`best_squad1`"),
        ({"claims": [{"variant": "nothing_like_it", "expect": "lower"}]}, "claims.0.variant: there is no variant"),
        ({"claims": [{"variant": "bidaf", "than": "basci", "expect": "lower"}]}, "claims.0.than: .*`basic`"),
        ({"claims": [{"variant": "bidaf", "exceeds": ["bidf"], "expect": "lower"}]}, "claims.0.exceeds: .*`bidaf`"),
        ({"published": [{"variant": "bidf", "system": "x", "f1": 1}]}, "published.0.variant: .*`bidaf`"),
        ({"systems": {"x": {"than": "basic", "predictions": ["absent"]}}}, "systems.x.predictions: .*`absent`"),
        ({"files": {"squad2_trian": "x"}}, "files.squad2_trian: .*`squad2_train`"),
        ({"profiles.cpu.char_cnns.singl": PARAMS["char_cnns"]["single"]}, "char_cnns.singl: .*`single`"),
        (OWN | {"variants.mine": ...}, "write `mine: null`"),
        ({"studies.squad2.learning_rate": 1}, "studies.squad2.learning_rate: .*Move it under `settings`"),
        ({"evaluation.seed": 1}, "evaluation.seed: unknown key. Choose from: target_f1, threshold.$"),
        ({"sources.glove_6b.mirror": []}, "Did you mean `mirrors`"),
    ],
)
def test_dangling_name_is_refused(changes, message):
    with pytest.raises(UserError, match=message):
        build_plan({key: value for key, value in changes.items() if value is not ...})


def test_built_in_variants_are_those_of_params():
    assert set(PARAMS["variants"]) == BUILT_IN_VARIANTS


@pytest.mark.parametrize(
    ("name", "value"), [("pointnet", ...), ("best_squad2", ...), ("mine", None), ("pointnet", None)]
)
def test_removing_a_variant_is_one_line(name, value):
    grid = build_plan(OWN | {f"variants.{name}": value}).grid
    assert grid.variants.keys() == {*BUILT_IN_VARIANTS, "mine"} - {name} and not grid.declared_variants
    assert ((name, 0) in grid.left_out) == (value is None)  # DVC still has its stage


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("studies.squad2.settings.learning_rate", 0.1, "profiles.demo.settings.learning_rate"),
        ("studies.squad2.settings.epochs", 3, "profiles.demo.studies.squad2.settings.epochs"),
        ("profiles.demo.settings.epochs", 3, "profiles.demo.studies.squad2.settings.epochs"),
        ("profiles.cpu.settings.warmup", 0.3, "profiles.demo.settings.warmup"),
        ("variants.best_squad1.epochs", 3, "profiles.demo.variants.best_squad1.epochs"),
        ("char_cnns.multi.size", 3, "profiles.demo.char_cnns.multi.size"),
        ("studies.squad2.settings.clip_norm", 1, None),
        ("profiles.demo.settings.highway_layers", 3, None),  # it acts in one of the studies
        ("variants.pointnet.epochs", 3, None),
        ("profiles.mine", {"settings": {"epochs": 3}}, None),
    ],
)
def test_find_shadowed_edits(key, value, expected):
    before, after = (validate_config(Params, edit_params(changes), ".".join) for changes in ({}, {key: value}))
    assert find_shadowed_edits(before, after, "demo") == ({key: expected} if expected else {})
