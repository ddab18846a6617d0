import json

import pytest
from bundle_files import Z_SCORE, bundle_config, network_entry, plain_network, write_bundle

from napari_pbnn.errors import PbnnError
from napari_pbnn.models.importing.channels import regions_named, tumour_named
from napari_pbnn.models.importing.configs import Config, Unknown
from napari_pbnn.models.importing.wrapping import Given, import_model

RAS = {"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"}


@pytest.fixture(scope="module")
def network():
    return plain_network(network_entry())


@pytest.fixture
def imported(network, tmp_path):
    def run(config, given=None, **options):
        return import_model(write_bundle(tmp_path / "b", config, network, **options), given)

    return run


def test_references_and_macros_resolve_as_monai_resolves_them(tmp_path, monkeypatch):
    from monai.bundle import ConfigParser

    monkeypatch.chdir(tmp_path)
    (tmp_path / "shared.yaml").write_text("net: {width: '@side', depth: 4}")
    config = {
        "side": 8,
        "a": {"list": [1, "@side"], "beside": "@#list#1", "deep": {"up": "@##list::0"}},
        "copy": "%a#list",
        "other": "%shared.yaml#net",
        "joined": "$@a#list + @copy",
    }
    (tmp_path / "c.json").write_text(json.dumps(config))
    ours, theirs = Config(tmp_path / "c.json", tmp_path), ConfigParser(config)
    for name in ("a#list", "a#beside", "a#deep#up", "copy", "other#width", "other#depth", "joined"):
        assert ours.first(name) == theirs.get_parsed_content(name)


def test_what_leads_nowhere_is_unknown(tmp_path):
    (tmp_path / "outside.json").write_text('{"x": 1}')
    (root := tmp_path / "bundle").mkdir()
    config = {"a": "@b", "b": "@a", "c": "@none", "d": "%../outside.json#x", "e": "$1 + 1"}
    (root / "c.json").write_text(json.dumps(config))
    assert all(isinstance(Config(root / "c.json", root).first(name), Unknown) for name in config)


def test_a_bundle_needs_no_flags_however_it_is_written(imported, tmp_path):
    plain, notes = imported(bundle_config())
    shape = plain.card.architecture
    assert plain.card.preprocessing.sequences == ("t1ce", "t1", "t2", "flair")
    assert (shape.axes, shape.roi, shape.tumour) == ("LPS", (32, 48, 16), (1,))
    assert (shape.regions, shape.outputs) == (("whole", "core", "enhancing"), ((1,), (0,), (2,)))
    assert (plain.card.terms, plain.card.origin.source) == ("For tests.", "b")
    assert [note.split()[0] for note in notes] == ["Assumed"]

    touch = f"__import__('pathlib').Path({str(tmp_path / 'touched')!r}).touch()"
    load = {"_target_": "monai.transforms.LoadImageD", "keys": ["t1c", "t1n", "t2w", "t2f"]}
    apart = [load, {**Z_SCORE, "keys": "@first#0#keys", "channel_wise": False}]
    other = bundle_config() | {
        "imports": [f"${touch}", "$import not_installed"],
        "device": f"${touch}",
        "first": apart,
        "last": [{"_target_": "ConcatItemsd", "keys": load["keys"]}, RAS | {"_disabled_": "true"}],
        "preprocessing": {"_target_": "Compose", "transforms": "$@first + @last"},
        "network_def": network_entry(act="PRELU") | {"_desc_": "Ours"},
    }
    (tmp_path / "b" / "configs" / "inference.json").unlink()
    assert imported(other, suffix=".yaml", inputs=())[0].fingerprint == plain.fingerprint
    assert not (tmp_path / "touched").exists()


def with_step(**step):
    return bundle_config(steps=[{"keys": "image", **step}, Z_SCORE])


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (with_step(_target_="Spacingd", pixdim=[1.5, 1.5, 2]), "works at 1.5 x 1.5 x 2 mm"),
        (with_step(_target_="Resized", spatial_size=64), "Resized is not supported"),
        (with_step(_target_="scripts.Orientationd"), "scripts.Orientationd, which is not"),
        (with_step(_target_="ScaleIntensityd"), "second normalisation"),
        (with_step(**RAS | {"axcodes": "$'RAS'"}), "Orientationd's axcodes .* not evaluated"),
        (with_step(**RAS | {"axcodes": "RLS"}), "three letters"),
        (with_step(_target_="Flipd", spatial_axis=5), "wrong kind or size"),
        (bundle_config(steps=[Z_SCORE | {"subtrahend": 3}]), "subtrahend"),
        (
            bundle_config(steps=[Z_SCORE, {"_target_": "CropForegroundd", "keys": "image"}]),
            "does not crop by",
        ),
        (bundle_config(network_entry(channels="$[4 * 2**i]")), "not evaluated.* pass --network"),
        (bundle_config(network_entry(_target_="SwinUNETR")), "SwinUNETR, but only"),
        (bundle_config(network_entry(_target_="scripts.UNet")), "scripts.UNet, but only"),
        (bundle_config(network_entry(in_channels=1)), "1 input channels, but 4 are named"),
        (bundle_config(network_entry(colour=1)), r"network\.UNet\.colour"),
        (bundle_config(network_entry(strides=[2])), "MONAI cannot make"),
        (bundle_config(inferer={"_target_": "PatchInferer"}), "pass --window"),
        (bundle_config(activation="other"), "Pass --activation"),
        (
            bundle_config(network_entry(dims=2), inferer={"_target_": "SliceInferer"}),
            "axial, such as LP or RA, not PS",
        ),
    ],
)
def test_what_cannot_be_reproduced_is_refused(imported, config, cause):
    with pytest.raises(PbnnError, match=cause):
        imported(config)


def test_flags_stand_in_for_what_is_unclear(imported):
    config = with_step(_target_="scripts.Normalise")
    config["inferer"]["roi_size"] = "$patch()"
    config["postprocessing"]["transforms"] += [
        {"_target_": "AsDiscreted", "keys": "pred", "threshold": 0.3},
        {"_target_": "KeepLargestConnectedComponentd", "keys": "pred"},
    ]
    unnamed = {"inputs": ("a", "b", "c", "d"), "outputs": ("x", "y", "z")}
    flags = {
        "normalisation": "min-max",
        "sequences": "flair,t1,t1ce,t2",
        "tumour": "2",
        "window": "16",
    }
    for name in flags:
        with pytest.raises(PbnnError, match=f"--{name}"):
            imported(config, Given(**flags | {name: None}), **unnamed)
    model, notes = imported(config, Given(**flags, axes="ras"), **unnamed)
    assert (model.card.architecture.axes, model.card.architecture.roi) == ("RAS", (16, 16, 16))
    assert notes == [
        "The bundle's scripts.Normalise is not applied.",
        "The bundle's threshold is 0.3: pass --threshold.",
        "The bundle's KeepLargestConnectedComponentd is not applied to the prediction.",
    ]


def test_a_bundle_without_its_weights_says_so(network, tmp_path):
    write_bundle(tmp_path, bundle_config(), network)
    moved = (tmp_path / "models" / "model.pt").rename(tmp_path / "elsewhere.pt")
    with pytest.raises(PbnnError, match=r"holds no weights, but not model\.pt"):
        import_model(tmp_path)
    assert import_model(tmp_path / "configs" / "inference.json", Given(weights=moved))
    with pytest.raises(PbnnError, match="no MONAI bundle"):
        import_model(tmp_path / "models")


@pytest.mark.parametrize(
    ("names", "activation", "expected"),
    [
        ("TC,WT,ET", "sigmoid", (1,)),
        ("background,tumour", "softmax", (1,)),
        ("background,NETC,SNFH,ET,resection cavity", "softmax", (1, 2, 3)),
        ("oedema,non-enhancing tumor,enhancing tumour", "sigmoid", (0, 1, 2)),
        ("tumor core,enhancing tumor", "sigmoid", None),
        ("background,brain,oedema", "softmax", None),
    ],
)
def test_the_whole_tumour_is_found_by_name_or_not_at_all(names, activation, expected):
    assert tumour_named(names.split(","), activation) == expected


@pytest.mark.parametrize(
    ("names", "activation", "core", "enhancing"),
    [
        ("WT,TC,ET", "sigmoid", (1,), (2,)),
        ("oedema,non-enhancing tumor core,enhancing tumour", "sigmoid", (1, 2), (2,)),
        ("background,NCR/NET,ED,GD-enhancing tumor", "softmax", (1, 3), (3,)),
        ("background,NETC,non-enhancing FLAIR hyperintensity,ET,cavity", "softmax", (1, 3), (3,)),
        ("background,edema,enhancing", "softmax", None, (2,)),
        ("whole tumour,necrotic core", "sigmoid", None, None),
        ("background,tumour,enhancing", "softmax", None, None),
    ],
)
def test_the_other_regions_are_found_by_name_or_not_at_all(names, activation, core, enhancing):
    found = regions_named(names.split(","), activation)
    assert (found.get("core"), found.get("enhancing")) == (core, enhancing)
