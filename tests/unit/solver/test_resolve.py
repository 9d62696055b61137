import json
import re
from dataclasses import replace

import pytest
from support.snapshots import snapshot, solved
from support.specs import answer

from provision.catalog import CatalogError, load_catalog
from provision.cli.app import run
from provision.versions import Dotted


@pytest.fixture
def resolve(capsys):
    def call(system, gpu, *options, code=0):
        assert run(["resolve", "--os", system, "--gpu", gpu, *options, "--json"]) == code
        return json.loads(capsys.readouterr().out)

    return call


def test_old_tensorflow_on_windows_names_both_conflicts_and_then_warns(resolve):
    asked = ("Windows 10", "GTX 1080", "--framework", "tensorflow==1.12.0")
    refusal = resolve(*asked, "--cuda", "10.0", "--python", "3.7", code=3)
    assert refusal["conflicts"] == [
        "TensorFlow 1.12.0 needs CUDA 9.0, but you asked for CUDA 10.0.",
        "TensorFlow 1.12.0 needs Python 3.6 at most, but you asked for Python 3.7.",
    ]
    assert refusal["suggestions"][0] == {"python": "3.6", "cuda": "9.0"}
    assert "where 1.11 found it" in resolve(*asked, "--cuda", "9.0", "--python", "3.6")["warnings"][0]


def test_native_windows_ends_at_tensorflow_2_10_and_offers_wsl(resolve):
    found = resolve("Windows 10", "GTX 1080", "--framework", "tensorflow")
    assert found["stack"]["environments"][0]["version"] == "2.10.1"
    assert found["stack"]["toolkit"] == {"cuda": "11.2", "cudnn": "8.1.0.77"}
    assert "WSL 2" in found["warnings"][0]
    newer = resolve("Windows 10", "GTX 1080", "--framework", "tf==2.18", code=3)
    assert {"os": "wsl-ubuntu-24.04"} in newer["suggestions"]


@pytest.mark.parametrize("framework", ["pytorch", "tensorflow", "jax"])
@pytest.mark.parametrize("gpu", ["GTX 1080", "P100", "Titan V"])
def test_an_old_card_stays_below_each_of_its_limits(resolve, gpu, framework):
    stack = resolve("noble", gpu, "--framework", framework)["stack"]
    assert stack["driver"] == {"branch": 580, "flavor": "proprietary", "source": "distribution"}
    assert stack["environments"][0]["cuda"].startswith("12.")
    assert stack["environments"][0]["cudnn"].startswith("9.10.")


def test_the_cap_on_cudnn_reaches_the_installer():
    (environment,) = answer(os="noble", gpu="GTX 1080", framework="tensorflow").stack.environments
    assert "nvidia-cudnn-cu12==9.10.2.21" in environment.requirements


@pytest.mark.parametrize("system", ["debian-12", "debian-13"])
def test_blackwell_on_debian_takes_nvidias_open_module(resolve, system):
    driver = resolve(system, "RTX 5090", "--framework", "torch")["stack"]["driver"]
    assert (driver["source"], driver["flavor"]) == ("nvidia", "open")


def test_several_cards_share_one_driver_or_are_refused(resolve):
    shared = resolve("noble", "RTX 4090", "--gpu", "GTX 1080", "--framework", "torch")["stack"]
    assert (shared["driver"]["flavor"], shared["environments"][0]["cuda"]) == ("proprietary", "12.6")
    refusal = resolve("noble", "RTX 5090", "--gpu", "GTX 1080", "--framework", "jax", code=3)
    assert "One driver must serve all cards" in refusal["conflicts"][0]
    assert {"gpu": "RTX 5090"} in refusal["suggestions"]


@pytest.mark.parametrize(
    "gpu", ["RTX3090", "rtx 3090", "NVIDIA GeForce RTX 3090", "10de:2204", "10DE:2204", "3090"]
)
def test_cards_as_people_type_them(catalog, gpu):
    assert catalog.cards.by_name(gpu).device_id == "2204"


@pytest.mark.parametrize(
    ("name", "capability"),
    [
        ("Tesla V100-SXM2-32GB", "7.0"),
        ("NVIDIA A100-SXM4-80GB", "8.0"),
        ("NVIDIA H100 80GB HBM3", "9.0"),
        ("NVIDIA GeForce RTX 4060 Laptop GPU", "8.9"),
        ("NVIDIA RTX A6000", "8.6"),
        ("NVIDIA RTX 6000 Ada Generation", "8.9"),
        ("Quadro RTX 8000", "7.5"),
        ("NVIDIA L4", "8.9"),
        ("NVIDIA A10G", "8.6"),
        ("Tesla K80", "3.7"),
        ("GTX 750 Ti", "5.0"),
        ("B300", "10.3"),
    ],
)
def test_names_as_nvidia_smi_prints_them(catalog, name, capability):
    assert str(catalog.cards.by_name(name).capability) == capability


def test_every_listed_card_is_known_by_its_id_and_its_name(catalog):
    for device_id, (_, name) in catalog.cards.pci.items():
        assert catalog.cards.by_name(f"10de:{device_id}").device_id == device_id
        # Engineering samples have names without a model number.
        assert catalog.cards.matching(name) or not re.search(r"\d", name), name


@pytest.mark.parametrize(
    ("text", "system"),
    [(text, "ubuntu-24.04") for text in ("Ubuntu 24.04", "ubuntu24.04", "noble", "Ubuntu 24.04.3 LTS")]
    + [(text, "debian-12") for text in ("Debian bookworm", "Debian GNU/Linux 12 (bookworm)", "debian 12.7")]
    + [("Win 11", "windows-11"), ("Fedora Linux 44", "fedora-44")],
)
def test_systems_as_people_type_them(catalog, text, system):
    assert catalog.system(text).id == system


@pytest.mark.parametrize(
    ("text", "version"),
    [
        ("torch", "2.16.0"),
        ("PyTorch 2.7", "2.7.1"),
        ("tf==2.18", "2.18.1"),
        ("pytorch>=2.6,<2.9", "2.8.0"),
        ("tf<=2.21", "2.20.0"),
    ],
)
def test_frameworks_as_people_type_them(resolve, text, version):
    assert resolve("noble", "A100", "--framework", text)["stack"]["environments"][0]["version"] == version


def test_a_pinned_release_with_an_advisory_and_an_unverified_row_each_warn(resolve):
    assert "cuSOLVER" in resolve("noble", "A100", "--framework", "tf==2.21")["warnings"][0]
    assert resolve("noble", "RTX 5090", "--framework", "torch==2.7")["warnings"][0].startswith("Unverified")


def test_all_bad_options_come_at_once(resolve):
    errors = resolve("nobel", "RTX 6000", "--framework", "troch", "--python", "three", code=2)["errors"]
    assert {error["field"] for error in errors} == {"os", "gpu", "framework", "python"}
    assert all(part in str(errors) for part in ("10de:1e30", "10de:26b1", "'ubuntu-24.04'", "'pytorch'"))


def test_people_get_reasons_and_flags_to_copy(capsys):
    assert run(["resolve", "--os", "noble", "--gpu", "GTX 1080", "--framework", "torch"]) == 0
    assert "PyTorch 2.15.0 for CUDA 13.2 is compiled for" in capsys.readouterr().out
    assert run(["resolve", "--os", "noble", "--gpu", "V100", "--framework", "torch", "--cuda", "13"]) == 3
    assert "This would work: --cuda 12.6" in capsys.readouterr().out


def test_a_card_that_only_its_driver_knows_is_solved_from_its_capability():
    found = snapshot("h200-container")
    gpu = replace(found.gpus[0], device_id="7fff", name="NVIDIA Future", capability=Dotted("12.0"))
    stack = solved(replace(found, cards=(), gpus=(gpu,)), framework="pytorch").target.stack
    assert str(stack.environments[0].version) == "2.16.0"
    assert (
        "not in the catalog"
        in solved(replace(found, gpus=(), cards=(replace(found.cards[0], device_id="7fff"),))).conflicts[0]
    )


OWN = """format = 1
card = [{ name = "RTX 6090", ids = ["7001"], capability = "12.0", first_branch = 620 }]
[[release]]
framework = "pytorch"
version = "2.16.1"
package = "torch"
linux = ["3.12"]
wheels = [["13.2", "exact", "==9.28.1.4"]]
"""


def test_a_users_file_adds_a_card_and_a_release(resolve, tmp_path):
    (tmp_path / "own.toml").write_text(OWN)
    stack = resolve("noble", "rtx6090", "--framework", "torch", "--catalog", str(tmp_path / "own.toml"))[
        "stack"
    ]
    assert (stack["driver"]["branch"], stack["environments"][0]["version"]) == (620, "2.16.1")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("format = 2", "format = 1"),
        ("format = 1\n[[card]", "not TOML"),
        ('format = 1\ncard = [{ name = "X", ids = ["7001"] }]', "give its capability"),
        ('format = 1\ncard = [{ name = "X", ids = ["7001"], capability = 12.0 }]', "in quotes"),
        ('format = 1\ncuda_wheels = ["14.0"]', "no [[cuda]] row"),
    ],
)
def test_a_bad_catalog_file_is_refused_on_load(tmp_path, text, words):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(CatalogError) as caught:
        load_catalog([tmp_path / "own.toml"])
    assert words in str(caught.value)


@pytest.mark.parametrize("system", ["fedora-43", "fedora-44", "fedora-45", "ubuntu-24.04"])
def test_a_pascal_card_gets_the_newest_series_that_it_can(system):
    assert answer(os=system, gpu="GTX 1080", toolkit=False).stack.driver.branch == 580


def test_a_cudnn_pin_is_not_met_by_a_build_whose_minor_version_is_unknown():
    (found,) = answer(os="noble", gpu="RTX 3090", framework="torch", cudnn="9.1").stack.environments
    assert found.cudnn[:2] == (9, 1)


@pytest.mark.parametrize(
    ("fields", "words", "offered"),
    [
        (
            {"gpu": "T4", "framework": "torch", "cuda": "12.2"},
            "the nearest is CUDA 12.1 or 12.4",
            {"cuda": "12.1"},
        ),
        ({"gpu": "GTX 1080", "framework": "torch", "cuda": "13"}, "CUDA 13 has dropped", {"cuda": "12.6"}),
        (
            {"gpu": "GTX 1080", "framework": "jax", "cudnn": "9.12"},
            "asked for cuDNN 9.12",
            {"cudnn": "9.10.2.21"},
        ),
        ({"gpu": "RTX 5090", "framework": ["tf", "torch"]}, "TensorFlow", {"framework": "pytorch"}),
        (
            {"gpu": "T4", "framework": ["tf==1.15", "tf==2.2"]},
            "CUDA toolkit 10",
            {"framework": "tensorflow==2.14.1"},
        ),
        ({"gpu": "GTX 680", "framework": "torch"}, "cannot run on", {"framework": None, "toolkit": False}),
    ],
)
def test_a_refusal_blames_the_right_pin_and_offers_the_nearest(fields, words, offered):
    refusal = answer(os="noble", **fields)
    assert words in refusal.conflicts[0]
    assert offered in refusal.suggestions


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("NVIDIA Corporation GA102 [GeForce RTX 3090] (rev a1)", "GeForce RTX 3090"),
        ("VGA compatible controller [0300]: NVIDIA Corporation Device [10de:2204]", "GeForce RTX 3090"),
        ("NVIDIA A100 80GB PCIe", "A100 PCIe 80GB"),
    ],
)
def test_a_name_pasted_from_a_tool_finds_its_card(typed, name, catalog):
    assert catalog.cards.by_name(typed).name == name
