import pytest

from qa.config.params import Params, read_params, validate_config
from qa.config.resolve import check_files, resolve_plan
from qa.errors import UserError
from tests.conftest import ROOT, build_plan, edit_params, keep_only_variants


def list_changed_runs(before, after):
    return {name for name, config in after.runs.items() if config != before.runs.get(name)}


@pytest.mark.parametrize("profile", ["demo", "cpu", "paper"])
def test_each_profile_has_eighteen_distinct_variants_and_one_recipe_per_study(profile):
    plan = build_plan(profile=profile)
    runs = [config for name, config in plan.runs.items() if not plan.grid.variants[name].standalone]
    assert len({config.model_dump_json() for config in runs}) == 18
    assert len({(config.study, config.recipe) for config in runs}) == 2


@pytest.mark.parametrize("variant", ["best_squad1", "one_epoch_squad1", "best_squad2"])
def test_the_strongest_models_have_one_seed_and_the_same_recipe_in_every_real_profile(variant):
    cpu, paper = build_plan(profile="cpu"), build_plan(profile="paper")
    assert cpu.runs[variant] == paper.runs[variant]
    assert (cpu.grid.list_seeds(variant), cpu.grid.variants[variant].parent) == ([0], None)


def test_a_standalone_model_can_be_ablated():
    strong = {"parent": "one_epoch_squad1", "standalone": False}
    plan = build_plan({"variants.strong": strong, "variants.less": {"parent": "strong", "aligned_question": False}})
    assert plan.runs["strong"] == plan.runs["one_epoch_squad1"]
    assert (plan.grid.variants["less"].parent, plan.grid.list_seeds("less")) == ("strong", [0, 1, 2])


def test_dropout_reaches_just_the_variants_that_use_word_dropout():
    after = build_plan({"dropout": 0.05})
    assert list_changed_runs(build_plan(), after) == {"word_dropout", "self_attention_word_dropout"}
    assert after.runs["word_dropout"].model.word_dropout == 0.05


def test_a_variant_inherits_from_its_parent():
    plan = build_plan({"variants.wide": {"parent": "bidaf_char", "hidden_size": 9, "epochs": 3}})
    wide = plan.runs["wide"]
    assert (wide.study, wide.model.attention, wide.model.hidden_size, wide.recipe.epochs) == ("squad1", "bidaf", 9, 3)
    assert wide.model.char_cnn == plan.runs["bidaf_char"].model.char_cnn is not None
    parents = {name: plan.grid.variants[name].parent for name in ("wide", "bidaf", "basic")}
    assert parents == {"wide": "bidaf_char", "bidaf": "basic", "basic": None}


def test_removing_the_baseline_changes_no_other_run():
    after = build_plan({"variants.baseline": ...})
    assert not list_changed_runs(build_plan(), after)
    assert after.grid.variants["pointnet"].parent is None


def test_cross_takes_any_setting_and_shares_equal_variants():
    axes = {"base": ["char_multi"], "char_cnn": ["none", "multi"], "learning_rate": [0.003, 0.012]}
    plan = build_plan({f"cross.{axis}": levels for axis, levels in axes.items()} | {"only": ["char_multi"]})
    generated = [f"char_multi+char_cnn={level}+learning_rate=0.003" for level in axes["char_cnn"]]
    assert [cell.variant for cell in plan.grid.cells] == [generated[0], "baseline", generated[1], "char_multi"]
    assert plan.runs.keys() == {"baseline", "char_multi", *generated}
    cell = plan.runs[generated[1]]
    assert (cell.model.char_cnn.widths, cell.recipe.learning_rate) == ([3, 5, 7], 0.003)


def test_axis_that_is_not_varied_keeps_the_value_of_the_base():
    plan = build_plan({"cross.base": ["pointnet"], "cross.word_dropout": [0.2, 0.3], "cross.rnn": ["gru"]})
    cell = plan.runs["pointnet+word_dropout=0.2"].model
    assert (cell.pointnet, cell.word_dropout, cell.rnn) == (True, 0.2, "gru")


@pytest.mark.parametrize("base", ["best_squad1", "best_squad2", "bidaf_modeling_char"])
def test_leave_one_out_removes_each_component(base):
    plan = build_plan({"leave_one_out": [base]}, "cpu")
    complete = f"{base}+complete" if "best" in base else base
    removed, expected = [], plan.runs[base].get_settings()
    for name in (name for name, variant in plan.grid.variants.items() if variant.base and variant.parent == complete):
        (key,) = (key for key, value in plan.runs[name].get_settings().items() if value != expected[key])
        assert name == f"{base}+no_{key}" and not plan.runs[name].get_settings()[key]
        removed.append(key)
    assert plan.runs[complete] == plan.runs[base] and plan.grid.list_seeds(complete) == [0, 1, 2]
    assert {"char_cnn", "modeling_layers", "layer_dropout"} <= set(removed) and "null_token" not in removed


def test_only_the_data_in_use_is_planned():
    plan = build_plan(keep_only_variants("basic") | {"sources.squad2_dev": ...}, profile="cpu")
    assert [entry.test_file for entry in plan.grid.published] == [plan.data["squad1"].sources["test"].sha256]
    assert plan.data["squad2"] is None
    names = [source.location.rpartition("/")[2] for source in plan.data["squad1"].sources.values()]
    assert names == ["train-v1.1.json", "dev-v1.1.json", "en_core_web_lg-3.8.0-py3-none-any.whl"]
    assert not build_plan().data["squad2"].sources


MINE = {
    "files": {"questions": "q.json", "vectors": "v.txt"},
    "studies.mine": {"like": "squad2", "data": {"train": "questions"}, "settings": {"epochs": 9}},
    "variants.plain": {"study": "mine"},
    "variants.chars": {"study": "mine", "char_cnn": "multi"},
    "only": ["mine"],
}


@pytest.mark.parametrize("profile", ["demo", "cpu"])
def test_what_a_users_study_says_stands_under_any_profile(profile):
    plan = build_plan(MINE | {"studies.mine.data": {"train": "questions", "vectors": "vectors"}}, profile)
    data, theirs = plan.data["mine"], build_plan(profile=profile).runs["char_multi"]
    assert {role: s.location for role, s in data.sources.items()} == {"train": "q.json", "vectors": "v.txt"}
    assert not data.synthetic and {rule.articles for rule in data.held_out.values()} == {0.1}
    assert (plan.runs["chars"].model, plan.runs["chars"].recipe.epochs) == (theirs.model, 9)
    assert {name: v.parent for name, v in plan.grid.variants.items()} == {"plain": None, "chars": "plain"}
    assert plan.data["squad2"] is None and ("baseline", 2) in plan.grid.left_out


def test_a_profile_can_start_from_another_and_change_a_variant():
    changes = {"profiles.long": {"like": "demo", "variants": {"bidaf_modeling_char": {"epochs": 7}}}}
    assert list_changed_runs(build_plan(), build_plan(changes, "long")) == {"bidaf_modeling_char", "answer_pointer"}


def test_a_standalone_variant_has_one_seed_and_no_comparison():
    changes = {"variants.big": {"parent": "bidaf", "standalone": True}, "variants.bigger": {"parent": "big"}}
    grid = build_plan(changes | {"only": ["big", "bigger", "bidaf"]}).grid
    assert grid.list_runs() == [("bidaf", 0), ("bidaf", 1), ("bidaf", 2), ("big", 0), ("bigger", 0)]
    assert not any(variant.parent for variant in grid.variants.values())


@pytest.mark.parametrize("spelling", ["1e-05", "0.00001", "'1e-05'"])
def test_numbers_as_dvc_writes_them(tmp_path, spelling):
    text = (ROOT / "params.yaml").read_text().replace("\ndropout: 0.1", f"\ndropout: {spelling}")
    (tmp_path / "params.yaml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert resolve_plan(read_params(tmp_path / "params.yaml")).runs["word_dropout"].model.word_dropout == 1e-5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dropuot": 0.1}, "dropuot: unknown key. Did you mean `dropout`"),
        ({"dropout": 1.5}, "dropout: should be less than 1; got 1.5"),
        ({"dropout": float("nan")}, "dropout: should be a finite number"),
        ({"seeds": [0, 0]}, "seeds: should not repeat"),
        ({"only": ["sqaud1"]}, "only: .*Did you mean `squad1`"),
        ({"profiles.cpu.like": "cpu"}, "profiles.cpu.like: leads in a circle"),
        ({"studies.mine": {"like": "sqaud2"}}, "studies.mine.like: .*Did you mean `squad2`"),
        ({"variants.basic.no_answer_head": True}, "variants.basic.no_answer_head: needs `null_token: true`"),
        ({"files": {"my.file": "x"}}, "files.my.file: should have no dot"),
        ({"variants.basic.evaluations_per_epoch": 1e12}, "evaluations_per_epoch: .*1000"),
        ({f"variants.v{n}": {"parent": f"v{n + 1}"} for n in range(1200)}, "variants.v0: has more than 100 ancestors"),
        ({"seeds": []}, "seeds: .*at least 1"),
        ({"profile": "papr"}, "profile: .*Did you mean `paper`"),
        ({"variants.k": {"study": "squad2", "char_cn": "deep"}}, "variants.k.char_cn: .*Did you mean `char_cnn`"),
        ({"variants.k": {"study": "squad2", "char_cnn": "mult"}}, "variants.k.char_cnn: .*Did you mean `multi`"),
        (
            {"variants.k": {"study": "squad2", "dropout": 0.1}},
            "variants.k.dropout: .*`word_dropout` or `layer_dropout`",
        ),
        ({"variants.k": {"study": "squad2", "hidden_size": True}}, "variants.k.hidden_size: should be a number"),
        ({"variants.k": {"rnn": "gru"}}, "variants.k: needs a `parent` or a `study`"),
        ({"variants.k": {"parent": "k"}}, "variants.k.parent: leads in a circle"),
        ({"variants.k": {"parent": "basic", "study": "squad2"}}, "variants.k.study: its parent"),
        ({"variants.a;b": {"study": "squad2"}}, "variants.a;b: a name should"),
        ({"variants.bidaf": ...}, "variants.bidaf_char.parent: there is no variant `bidaf`"),
        ({"variants.k": {"study": "squad1", "char_cnn": {"size": 8, "widths": [16], "filters": [4]}}}, "Narrow"),
        ({"char_cnns.deep.filters": [1]}, "char_cnns.deep: `filters` should have one number"),
        ({"profiles.cpu.settings.epoch": 3}, "profiles.cpu.settings.epoch: .*Did you mean `epochs`"),
        ({"profiles.demo.settings.optimizer": "sgd"}, "profiles.demo.settings.optimizer: .*adam, muon"),
        ({"studies.squad1.settings.rnn": ...}, "studies.squad1.settings.rnn: is missing"),
        ({"cross.pointnet": [False, True]}, "cross.base: is empty"),
        ({"cross.learning_rat": [1]}, "cross.learning_rat: .*Did you mean `learning_rate`"),
        ({"cross.base": ["basic"], "cross.epochs": [1, -1]}, "cross.epochs: should be greater than 0"),
        ({"cross.base": ["basic"], "cross.epochs": 2}, "cross.epochs: should be a valid list"),
        ({"cross.base": ["basic"], "cross.word_dropout": [0.1, "dropout"]}, "the same settings"),
        ({"cross.base": ["basic"], "cross.epochs": [*range(1, 2000)]}, "more than 1,000 cells"),
        ({"leave_one_out": ["bidf"]}, "leave_one_out: .*Did you mean `bidaf`"),
        ({"evaluation.threshold": "best"}, "evaluation.threshold: "),
        ({"claims": [{"variant": "basic", "than": "baseline", "expect": "lower"}]}, "claims.0.than: "),
        ({"published": [{"variant": "basic", "system": "x", "f1": 740}]}, "published.0.f1: .*100"),
        (
            {"published": [{"variant": "basic", "system": "x", "f1": 74, "test_file": "squad_dev"}]},
            "published.0.test_file: .*Did you mean",
        ),
        ({"profile": "cpu", "studies.squad1.data.dev": "squad1_dev"}, "data.dev: is the same as `test`"),
        ({"profile": "cpu", "sources.squad1_dev": {"location": "my.json"}}, "sources.squad1_dev: .*`files`"),
    ],
)
def test_invalid_input_name_the_key_and_the_fix(changes, message):
    with pytest.raises(UserError, match=message):
        build_plan(changes)


def test_a_missing_file_is_refused():
    params = validate_config(Params, edit_params({"files": {"squad2_train": "nowhere.json"}}), ".".join)
    with pytest.raises(UserError, match=r"files.squad2_train: there is no file nowhere.json"):
        check_files(params, resolve_plan(params))


def test_deeply_nested_yaml_is_refused(tmp_path):
    (tmp_path / "params.yaml").write_text("a: " + "[" * 3000 + "]" * 3000)
    with pytest.raises(UserError, match="nested too deeply"):
        read_params(tmp_path / "params.yaml")


def test_a_derived_study_does_not_depart_from_a_recipe_that_it_never_chose():
    grid = build_plan({"studies.mine": {"like": "squad2"}, "variants.plain": {"study": "mine"}}, "cpu").grid
    assert grid.studies["mine"].departures == {} and "optimizer" in grid.studies["squad2"].departures
