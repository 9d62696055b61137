"""From Ansible's variables to hosts. These inventories are saved listings, so no Ansible runs."""

import json
import subprocess
from pathlib import Path

import pytest
from support.ansible import ansible_home  # noqa: F401

from provision import SSH, Host, Jax, Mirrors, PyTorch, TensorFlow, WinRM, env
from provision.catalog import load_catalog
from provision.cli.app import run
from provision.cli.inventories import load_inventory
from provision.problems import InvalidInput
from provision.solver.lock.file import lock_path
from provision.spec.variables import host_from_variables
from provision.transport.openssh import _configuration

pytestmark = pytest.mark.subprocess  # Ansible is asked to render templates

VAULT = {"__ansible_vault": "$ANSIBLE_VAULT;1.1;AES256\n6869"}
WINDOWS = {"ansible_connection": "winrm", "ansible_user": "admin", "ansible_password": "hunter2"}


def listing(groups=None, **hostvars):
    path = Path("lab.json")
    groups = groups or {"gpu": {"hosts": list(hostvars)}}
    path.write_text(json.dumps({"_meta": {"hostvars": hostvars}, **groups}))
    return path


def host(**variables):
    return load_inventory(listing(a={"provision_enabled": True, **variables})).hosts[0]


def problems(path):
    with pytest.raises(InvalidInput) as caught:
        load_inventory(path)
    return caught.value.problems


@pytest.mark.parametrize(
    ("variables", "fields"),
    [
        ({"provision_gpu": "T4, RTX 3090"}, {"gpu": ["T4", "RTX 3090"]}),
        ({"provision_gpu": "[T4, 'A100']"}, {"gpu": ["T4", "A100"]}),
        ({"provision_toolkit": "Yes", "provision_nvswitch": 0}, {"toolkit": True, "nvswitch": False}),
        ({"provision_python": 3.12, "provision_cuda": 12.0}, {"python": "3.12", "cuda": "12.0"}),
        ({"provision_driver": 580, "provision_os": None}, {"driver": 580}),
        ({"provision_os": {"__ansible_unsafe": "noble"}}, {"os": "noble"}),
        ({"provision_framework": "torch>=2.6,<2.9,jax"}, {"framework": ["torch>=2.6,<2.9", "jax"]}),
        (
            {"provision_framework": {"torch": "2.10", "jax": None}},
            {"framework": [PyTorch("2.10"), Jax()]},
        ),
        (
            {"provision_framework": '{"tf": {"from_source": true, "packages": "ray[data,train],six"}}'},
            {"framework": TensorFlow(from_source=True, packages=["ray[data,train]", "six"])},
        ),
        (
            {
                "provision_mirrors": {"pytorch": "https://m.test/t", "proxy": "http://old.test"},
                "provision_mirrors_proxy": "http://new.test",
            },
            {"mirrors": Mirrors(pytorch="https://m.test/t", proxy="http://new.test")},
        ),
        ({"ansible_become_pass": "{{lookup('ansible.builtin.env','X')}}"}, {"sudo_password": env("X")}),
        ({"ansible_become_password": VAULT, "provision_sudo_password": None}, {}),
        ({"ansible_password": VAULT, "ntp": "{{ x }}", "provisioner": "foreman"}, {}),
        (
            {"ansible_host": "new", "ansible_ssh_host": "old", "ansible_port": "2222"},
            {"connection": SSH("old", port=2222)},
        ),
        ({"ansible_host": "{{ inventory_hostname }}.lab.test"}, {"connection": SSH("a.lab.test")}),
        (
            {
                "ansible_user": "{{ x }}",
                "provision_connection": {"user": "root"},
                "ansible_become_method": "su",
            },
            {"connection": SSH(user="root")},
        ),
        (
            {"ansible_connection": "psrp", "ansible_user": "me@LAB.TEST", "ansible_psrp_protocol": "http"},
            {"connection": WinRM(user="me@LAB.TEST", auth="kerberos", https=False)},
        ),
        (
            {
                **WINDOWS,
                "ansible_winrm_password": "{{ lookup('env', 'X') }}",
                "ansible_winrm_transport": "credssp,ssl",
                "ansible_port": 15986,
                "ansible_become_method": "runas",
            },
            {"connection": WinRM(user="admin", password=env("X"), auth="basic", port=15986)},
        ),
    ],
)
def test_variables_give_the_host_that_python_would(variables, fields):
    assert dict(host(**variables)) == dict(Host("a", groups=["all", "gpu"], **fields))


MISTAKES = [
    ({"provision_python": 3.1}, "provision_python", '"3.10"'),
    ({"provision_framework": {"pytorch": 2.1}}, "provision_framework.pytorch", '"2.10"'),
    ({"provision_framework": {"jax": {"pakages": []}}}, "provision_framework.jax.pakages", "'packages'"),
    ({"provision_framework": {"name": "jax"}}, "provision_framework.name", "the key is pytorch"),
    ({"provision_framwork": "jax"}, "provision_framwork", "'provision_framework'"),
    ({"provison_driver": 535}, "provison_driver", "'provision_driver'"),
    ({"provision_gpu": "RXT 3090"}, "provision_gpu", "3090"),
    ({"provision_gpu": "{{ card }}"}, "provision_gpu", "template"),
    ({"provision_os": "{% if x %}noble{% endif %}"}, "provision_os", "template"),
    ({"provision_toolkit": "maybe"}, "provision_toolkit", "neither true nor false"),
    ({"provision_mirrors": "https://m.test"}, "provision_mirrors", "mapping"),
    ({"provision_mirrors_nvidia": "https://me:hunter2@m.test"}, "provision_mirrors_nvidia", "all users"),
    ({"provision_after": "missing.py"}, "provision_after", "not a file"),
    ({"provision_catalog": 5}, "provision_catalog", "path"),
    ({"ansible_host": VAULT}, "ansible_host", "vault"),
    ({"ansible_host": "-oProxyCommand=x"}, "ansible_host", "host name"),
    ({"ansible_port": "ssh"}, "ansible_port", "integer"),
    ({"ansible_user": "{{ lookup('env', 'NOT_SET_HERE') }}"}, "ansible_user", "$NOT_SET_HERE"),
    ({"ansible_become_password": "{{ v }}", "v": VAULT}, "ansible_become_password", "vault"),
    ({"ansible_become_password": "hunter2{{ v }}"}, "ansible_become_password", "provision_sudo_password"),
    ({"ansible_become_pass": "{{ ansible_become_pass }}"}, "ansible_become_pass", "template"),
    ({"ansible_become_password": ["hunter2"]}, "ansible_become_password", "quotes"),
    ({"ansible_become_method": "su"}, "ansible_become_method", "sudo alone"),
    ({"ansible_connection": "community.docker.docker"}, "ansible_connection", "not with community"),
    ({"ansible_connection": "local", "ansible_host": "far.test"}, "ansible_host", "this machine"),
    ({"ansible_ssh_common_args": "-W far.test:22"}, "ansible_ssh_common_args", "-W"),
    ({"ansible_ssh_common_args": "-o ProxyCommand=nc hunter2"}, "ansible_ssh_common_args", "quote"),
    ({"ansible_ssh_common_args": "-J {{ bastion }}"}, "ansible_ssh_common_args", "template"),
    ({**WINDOWS, "ansible_password": None}, "ansible_password", "needs a user and a password"),
    ({**WINDOWS, "ansible_winrm_transport": "credssp"}, "ansible_winrm_transport", "ntlm"),
    (
        {**WINDOWS, "ansible_winrm_transport": "basic", "ansible_port": 5985},
        "ansible_winrm_transport",
        "clear",
    ),
    ({**WINDOWS, "ansible_winrm_scheme": "ftp"}, "ansible_winrm_scheme", "https"),
    ({**WINDOWS, "ansible_winrm_ca_trust_path": "no.pem"}, "ansible_winrm_ca_trust_path", "cannot be read"),
    ({**WINDOWS, "ansible_winrm_proxy": "http://p.test"}, "ansible_winrm_proxy", "the wrong place"),
    ({**WINDOWS, "provision_os": "debian-12"}, "ansible_connection", "needs SSH"),
]


def test_all_mistakes_come_at_once_with_host_and_variable_and_without_secrets(capsys):
    hosts = {f"h{n}": {"provision_enabled": True, **case[0]} for n, case in enumerate(MISTAKES)}
    assert run(["plan", str(listing(**hosts)), "--offline", "--json"]) == 2
    output = capsys.readouterr()
    errors = json.loads(output.out)["errors"]
    assert [(e["host"], e["field"]) for e in errors] == [(f"h{n}", m[1]) for n, m in enumerate(MISTAKES)]
    for error, (_, _, words) in zip(errors, MISTAKES, strict=True):
        assert words in error["message"]
    assert "hunter2" not in output.out + output.err


@pytest.mark.parametrize(
    ("value", "password"),
    [
        ("hunter2", "hunter2"),
        (1234, "1234"),
        ("{{ v }}", "hunter2"),
        ({"__ansible_unsafe": "{{ v }}"}, "{{ v }}"),
    ],
)
def test_a_password_can_be_read_but_not_shown(value, password):
    found = host(ansible_become_password=value, v="hunter2")
    assert found.sudo_password.read() == password
    assert password not in repr(found)


def test_only_hosts_that_ask_for_something_are_taken(capsys):
    common = {"provision_mirrors_proxy": "http://p.test", "provision_containers": {"__ansible_unsafe": "no"}}
    inventory = load_inventory(
        listing(
            nas=common,
            switch={"ansible_connection": "network_cli", "ansible_host": "{{ x }}"},
            retired={"provision_gpu": "T4", "provision_enabled": "no"},
            a={**common, "provision_gpu": "T4"},
        )
    )
    assert [host.name for host in inventory.limited(["all"]).hosts] == ["a"]
    assert "nas, switch and retired" in " ".join(capsys.readouterr().err.split())
    with pytest.raises(InvalidInput, match="'nas' is left out"):
        inventory.limited(["nas"])
    with pytest.raises(InvalidInput, match="a: provision_os: "):
        inventory.require_declared("--offline")
    assert "none of its hosts" in problems(listing(nas=common))[0].message


def test_a_local_host_is_this_machine_and_there_is_one_of_those():
    local = {"ansible_connection": "local", "provision_gpu": "T4"}
    assert load_inventory(listing(desk=local)).limited(["desk"]).hosts[0].is_local
    assert "the same host as desk" in problems(listing(desk=local, localhost=local))[0].message


def test_an_exported_listing_has_its_groups_variables_merged_and_any_group_name_will_do():
    groups = {
        "all": {"children": ["_büro 2", "empty"], "vars": {"provision_os": "noble", "provision_gpu": "T4"}},
        "_büro 2": {"children": ["inner"], "vars": {"provision_gpu": "A100", "provision_driver": 535}},
        "inner": {"hosts": [{"__ansible_unsafe": "a"}], "vars": {"provision_gpu": "H100"}},
    }
    (found,) = load_inventory(listing(groups, a={"provision_driver": 580})).limited(["_büro 2"]).hosts
    assert (found.os, found.gpu, found.driver.branch) == ("noble", ("H100",), 580)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"_meta": {},\n"a": }', "not valid JSON"),
        ('{"_meta": {}, "a": {"hosts": 3}}', "list"),
        ('{"a": {"children": ["b"]}, "b": {"children": ["a"]}}', "contains itself"),
    ],
)
def test_a_broken_listing_is_named(text, words):
    Path("lab.json").write_text(text)
    assert words in problems(Path("lab.json"))[0].message


def test_a_catalog_and_files_count_from_the_inventorys_folder(tmp_path):
    (tmp_path / "lab").mkdir()
    card = (
        'format = 1\n[[card]]\nname = "RTX 6090"\nids = ["7001"]\ncapability = "12.0"\nfirst_branch = 620\n'
    )
    (tmp_path / "lab/cards.toml").write_text(card)
    (tmp_path / "here.key").touch()
    common = {"provision_catalog": "cards.toml", "provision_gpu": "RTX 6090"}
    keys = {"a": "here.key", "b": "there.key", "c": "{{ inventory_dir }}/id"}
    path = listing(**{name: {**common, "ansible_private_key_file": key} for name, key in keys.items()})
    found = [host.connection.key for host in load_inventory(path.rename("lab/lab.json")).hosts]
    assert found == [str(tmp_path / name) for name in ("here.key", "lab/there.key", "lab/id")]


def test_an_ignored_certificate_is_still_checked_and_the_user_is_told(capsys):
    assert host(**WINDOWS, ansible_winrm_server_cert_validation="ignore").connection.uses_https
    assert "ansible_winrm_ca_trust_path" in capsys.readouterr().err


@pytest.mark.subprocess
@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        ("-J me@gate.test", "proxyjump me@gate.test"),
        ("-oProxyJump=gate.test -o StrictHostKeyChecking=no", "proxyjump gate.test"),
        ('-C -o ProxyCommand="ssh -W %h:%p -q gate.test"', "proxycommand ssh -W %h:%p -q gate.test"),
    ],
)
def test_ssh_takes_the_jump_host_for_that_host_alone(arguments, line, tmp_path):
    def settings(name):
        command = ["ssh", "-G", "-F", tmp_path / "config", name]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()

    (Path.home() / ".ssh").mkdir()
    (Path.home() / ".ssh/config").write_text("Host far.test\nProxyJump other.test\nHost *\nUser mine\n")
    connection = host(ansible_host="far.test", ansible_ssh_common_args=arguments).connection
    (tmp_path / "config").write_text(_configuration(connection.config))
    assert {line, "user mine", "stricthostkeychecking accept-new"} <= set(settings("far.test"))
    assert "user mine" in settings("gate.test")
    assert not [found for found in settings("gate.test") if found.startswith(("proxyjump", "proxycommand"))]


@pytest.mark.parametrize(
    ("files", "lock"),
    [
        (["lab.py", "lab.yml"], "lab.lock"),
        (["lab.yml", "lab.json"], "lab.lock"),
        (["lab.yml", "lab.py"], "lab.yml.lock"),
        (["lab.yml", "lab.yml.lock"], "lab.yml.lock"),
        (["hosts.staging"], "hosts.staging.lock"),
    ],
)
def test_where_the_lock_goes(files, lock):
    for name in files:
        Path(name).touch()
    assert lock_path(Path(files[0])) == Path(lock)


def test_a_folders_lock_is_outside_it(tmp_path):
    assert lock_path(Path()) == tmp_path.with_name(f"{tmp_path.name}.lock")


def test_pyinfras_host_data_takes_the_same_variables_and_objects_too():
    data = {"provision_framework": [Jax(), {"torch": "2.10"}], "provision_toolkit": "no", "ssh_user": "me"}
    expected = Host("host", framework=[Jax(), "torch==2.10"], toolkit=False)
    assert dict(host_from_variables(data, load_catalog())) == dict(expected)
    with pytest.raises(InvalidInput) as caught:
        host_from_variables({"provision_gpus": "T4", "provision_os": "plan9"}, load_catalog())
    assert [problem.field for problem in caught.value.problems] == ["provision_gpus", "provision_os"]


def test_pyinfras_host_data_sends_an_authoritys_certificate_and_not_its_path():
    certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    Path("ca.pem").write_text(certificate)
    found = host_from_variables({"provision_mirrors_certificate_authority": "ca.pem"}, load_catalog())
    assert found.mirrors.certificate_authority == certificate
