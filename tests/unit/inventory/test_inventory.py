import json

import pytest
from support.cli import REPOSITORY, write_inventory

from provision import Host, PyTorch
from provision.cli.app import run
from provision.problems import InvalidInput
from provision.spec.inventory import load_inventory


def problems(tmp_path, text):
    (tmp_path / "lab.py").write_text(text)
    with pytest.raises(InvalidInput) as caught:
        load_inventory(tmp_path / "lab.py")
    return caught.value.problems


def test_all_mistakes_come_at_once_each_with_its_place_and_the_nearest_value(tmp_path):
    found = problems(
        tmp_path,
        """from provision import Host, PyTorch, SSH
hosts = [
    Host("a", os="debain-12", gpus="T4"),
    Host("b",
         gpu="RXT 3090",
         framework=["pytroch", PyTorch(pyton="3.11")],
         connection=SSH(prot=22)),
    Host("a"),
]
""",
    )
    expected = {
        (3, "a", "os"): "'debian-12'",
        (3, "a", "gpus"): "'gpu'",
        (5, "b", "gpu"): "'RTX 3090'",
        (6, "b", "framework"): "'pytorch'",
        (6, "b", "pyton"): "'python'",
        (7, "b", "prot"): "'port'",
        (8, "a", "name"): "on line 3",
    }
    assert {(p.line, p.host, p.field) for p in found} == set(expected)
    assert all(expected[p.line, p.host, p.field] in p.message and p.file.endswith("lab.py") for p in found)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("hosts = [\n", 1, "SyntaxError"),
        ("x = 1\nhosts = [Host('a')]", 2, "from provision import Host"),
        ("from provision import Pytorch", 1, "the nearest is 'PyTorch'"),
        ("def f():\n    return 1 / 0\nf()", 2, "ZeroDivisionError"),
        ("import sys\nsys.exit(0)", 2, "SystemExit"),
        ("from provision import Host\nHost('a', 'debian-12')", 2, "only its name"),
        ("servers = []", None, "must set a list of hosts"),
        ("hosts = ['ws-01']", None, "write Host('ws-01')"),
        ("hosts = []", None, "must set a list of hosts"),
    ],
)
def test_a_broken_file_is_one_problem(tmp_path, text, line, words):
    (problem,) = problems(tmp_path, text)
    assert problem.line == line
    assert words in problem.message


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ("python=3.10", "in quotes"),
        ("cudnn=9.10", "in quotes"),
        ("framework=PyTorch(2.10)", "in quotes"),
        ("python='3.11.4'", '"3.11"'),
        ("driver='exisitng'", "'existing'"),
        ("os='debian'", "'debian-12' or 'debian-13'"),
        ("gpu='RTX 6000'", "differ in compute capability"),
        ("toolkit='yes'", "boolean"),
        ("framework=['jax', 'jax']", "would be called 'jax'"),
        ("framework='torch==2.7.1+cu126'", 'cuda="12.6"'),
        ("framework=PyTorch(name='../etc')", "letters, digits"),
        ("framework=PyTorch(packages=['--index-url=x'])", "not a requirement"),
        ("framework=PyTorch(interpreter='python3')", "absolute path"),
        ("framework=PyTorch(interpreter='/e/bin/python', packages='x')", "never changed"),
        ("user='-c id'", "account"),
        ("connection=SSH(host='-oProxyCommand=x')", "host name"),
        ("mirrors=Mirrors(cudnn='mirror.lab')", "https://"),
    ],
)
def test_a_bad_value_says_what_to_write(tmp_path, fields, words):
    (problem,) = problems(tmp_path, f"from provision import *\nhosts = [Host('a', {fields})]")
    assert problem.host == "a"
    assert words in problem.message


def test_a_literal_password_is_refused_and_not_repeated(tmp_path):
    (problem,) = problems(tmp_path, "from provision import *\nhosts = [Host('a', sudo_password='hunter2')]")
    assert "env(" in problem.message
    assert "hunter2" not in str(problem)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_editors_load(tmp_path, encoding):
    (tmp_path / "lab.py").write_bytes(
        "from provision import Host\r\nhosts = [Host('a')]  # Büro\r\n".encode(encoding)
    )
    assert [host.name for host in load_inventory(tmp_path / "lab.py").hosts] == ["a"]


def test_a_hosts_mirrors_go_over_the_inventorys(tmp_path):
    path = write_inventory(
        tmp_path / "lab.py",
        "Host('a', mirrors=Mirrors(cudnn='http://near/'))",
        preamble="mirrors = Mirrors(cudnn='http://far', pytorch='http://torch')",
    )
    mirrors = load_inventory(path).hosts[0].mirrors
    assert (mirrors.cudnn, mirrors.pytorch) == ("http://near", "http://torch")


def test_two_versions_of_a_framework_get_names_of_their_own():
    host = Host("a", framework=["pytorch==2.7.1", PyTorch("2.10"), "jax"])
    assert [entry.name for entry in host.framework] == ["pytorch-2.7.1", "pytorch-2.10", "jax"]


def test_outside_an_inventory_a_mistake_raises():
    with pytest.raises(ValueError, match="in quotes"):
        Host("a", python=3.10)


@pytest.mark.parametrize(
    ("limits", "names"),
    [(["servers"], ["train-01", "old-01"]), (["ws-0[12],cloud-01"], ["ws-01", "ws-02", "cloud-01"])],
)
def test_limit_takes_groups_and_patterns(limits, names):
    assert [
        host.name for host in load_inventory(REPOSITORY / "inventories/lab.py").limited(limits).hosts
    ] == names


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["plan", "inventories/lbb.py"], "the nearest is inventories/lab.py"),
        (["plan", "inventories"], "Is a directory"),
        (["plan", "inventories/lab.py", "--limit", "server"], "the nearest is 'servers'"),
        (["plan", "inventories/local.py", "--offline"], "must declare"),
        (["plan", "inventories/lab.py", "--chek"], "--check"),
        (["test", "inventories/local.py"], "declared os and gpu"),
    ],
)
def test_bad_usage_exits_with_2_and_one_json_document(arguments, words, capsys, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    assert run([*arguments, "--json"]) == 2
    error = json.loads(capsys.readouterr().out)["errors"][0]
    assert set(error) == {"file", "line", "host", "field", "message"}
    assert words in error["message"]
