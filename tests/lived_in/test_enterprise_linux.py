"""Enterprise Linux with a history: an older minor release, signed modules, locks, streams and upgrades."""

import pytest
from support.el import (
    BRANCH_580,
    RELEASE,
    T4,
    add_repository,
    become,
    driver_versions,
    install_system,
    publish_update,
    upgrade,
)
from support.repositories.el import LATER_KERNELS, LOCK_LIST, OLD_MINOR

SAME_MINOR, NEXT_MINOR = (f"{version}.x86_64" for version in LATER_KERNELS[9])
slow = pytest.mark.slow


@pytest.fixture
def host_of(start, el_without_release):
    def make(os_id, version):
        install_system(machine := start(el_without_release), os_id, version)
        return machine

    return make


@pytest.fixture
def machine(start, rocky_9_with_580):
    return start(rocky_9_with_580)


def default_kernel(machine):
    return machine.run("grubby --default-kernel").removeprefix("/boot/vmlinuz-")


def apply(machine, fields, *options):
    return machine.provision("apply", fields, "--yes", "--without-gpu", *options).expect(0, "installed")


def test_almalinux_gets_its_signed_module_and_no_kernel_without_one_becomes_the_default(host_of):
    machine = host_of("almalinux", "9.8")
    assert machine.converge(T4).host["stack"]["driver"] == {
        "branch": 620,
        "flavor": "open",
        "source": "distribution",
    }
    assert machine.run("rpm -qa dkms gcc 'kernel-devel*'") == ""
    upgrade(machine, LATER_KERNELS[9][0])
    assert (default_kernel(machine), machine.module(SAME_MINOR)[0]) == (SAME_MINOR, "620.70.06")
    upgrade(machine, LATER_KERNELS[9][1])
    assert default_kernel(machine) == SAME_MINOR
    assert f"Kernel {NEXT_MINOR} cannot get the module" in " ".join(machine.converge(T4).host["warnings"])


@slow
@pytest.mark.parametrize("mended_by", ["apply", "a shutdown"])
def test_almalinuxs_rebuilt_module_passes_the_lock_and_its_kernel_becomes_the_default(host_of, mended_by):
    machine = host_of("almalinux", "9.8")
    machine.converge(T4)
    upgrade(machine, LATER_KERNELS[9][1])
    machine.run(
        "cd /srv/mirror; rm -r almalinux_nvidia/9/x86_64; mv almalinux-rebuilt almalinux_nvidia/9/x86_64"
    )
    upgrade(machine)
    assert machine.module(NEXT_MINOR)[0] == "620.70.06"
    if mended_by == "apply":
        machine.converge(T4)
    else:
        machine.run("systemctl stop provision-default-kernel")
    assert default_kernel(machine) == NEXT_MINOR


def test_an_older_minor_release_keeps_its_kernel_and_gets_dkms_with_headers_from_the_vault(host_of):
    machine = host_of("almalinux", "9.6")
    result = machine.converge(T4)
    assert result.host["stack"]["driver"]["source"] == "nvidia"
    assert f"signed module is for kernel {RELEASE[9]}" in " ".join(result.host["warnings"])
    assert machine.run("ls /boot/vmlinuz-*") == f"/boot/vmlinuz-{OLD_MINOR}.x86_64"
    assert machine.module(f"{OLD_MINOR}.x86_64")[0] == "620.70.06"
    assert "vault" not in machine.run("cat /etc/yum.repos.d/*")


@slow
def test_headers_that_no_vault_has_are_refused_with_their_address(host_of):
    machine = host_of("rocky", "9.6")
    machine.run("rm -r /srv/mirror/rocky_vault/9.6/AppStream")
    said = machine.refusal(T4)
    assert (
        f"kernel-devel-{OLD_MINOR}.x86_64 should be in http://127.0.0.1:8080/rocky_vault/9.6/AppStream"
        in said
    )


@slow
def test_headers_that_dnf_conf_excludes_are_refused_with_the_command_that_installs_them(start, rocky_9):
    machine = start(rocky_9)
    machine.run("echo 'exclude=kernel*' >>/etc/dnf/dnf.conf")
    command = machine.refusal(T4).split("`")[1]
    machine.run(f"{command} -y")
    machine.converge(T4)


@slow
def test_rhel_10_gets_a_signed_module_for_each_kernel_and_its_repositories_stay_disabled(host_of):
    machine, later = host_of("rhel", "10.2"), LATER_KERNELS[10][0]
    for name in ("extensions", "supplementary"):
        add_repository(machine, f"rhel-10-for-x86_64-{name}-rpms", f"el10/{name}", "enabled=0\n")
    assert machine.converge(T4).host["stack"]["driver"]["source"] == "distribution"
    assert (
        machine.run("rpm -qa --qf '%{NAME}' 'kmod-*' dkms") == "kmod-nvidia-open-580.178.04-6.12.0-211.50.1"
    )
    assert "extensions" not in machine.run("dnf repolist")
    upgrade(machine, later)
    assert default_kernel(machine) == RELEASE[10]
    machine.converge(T4)
    assert (default_kernel(machine), machine.module(f"{later}.x86_64")[0]) == (
        f"{later}.x86_64",
        "580.178.04",
    )
    machine.converge(f'{T4}, driver_source="nvidia"')
    assert machine.run("rpm -qa --qf '%{NAME}' 'kmod-*'") == "kmod-nvidia-open-dkms"
    apply(machine, T4, "--rollback")
    assert machine.run("rpm -qa 'kmod-nvidia-open-580*' | wc -l") == "2"


@slow
def test_rhel_10_without_those_repositories_gets_dkms(host_of):
    assert host_of("rhel", "10.0").converge(T4).host["stack"]["driver"]["source"] == "nvidia"


def test_an_exact_release_comes_with_its_fabric_manager_or_is_refused_with_those_on_offer(machine):
    publish_update(machine)
    fields = 'gpu="H100", toolkit=False, nvswitch=True, driver="{}"'
    assert "the host can get only 580.65.06 and 580.178.04" in machine.refusal(fields.format("580.190.02"))
    machine.converge(fields.format("580.65.06"))
    assert driver_versions(machine) == {"580.65.06"}
    assert (
        machine.run("rpm -q --qf '%{VERSION}' nvidia-fabricmanager")
        == machine.module(RELEASE[9])[0]
        == "580.65.06"
    )


@slow
def test_a_branch_gets_its_newest_release_that_has_a_fabric_manager(start, rocky_9):
    publish_update(machine := start(rocky_9))
    machine.converge('gpu="H100", toolkit=False, nvswitch=True, driver=580')
    assert driver_versions(machine) == {"580.178.04"}


@slow
def test_a_minor_upgrade_that_the_driver_does_not_compile_for_is_mended_by_the_next_release(machine):
    upgrade(machine, LATER_KERNELS[9][1])
    assert default_kernel(machine) == RELEASE[9]
    assert f"does not compile for kernel {NEXT_MINOR}" in " ".join(
        machine.converge(BRANCH_580).host["warnings"]
    )
    publish_update(machine)
    apply(machine, BRANCH_580, "--upgrade-driver")
    assert (default_kernel(machine), machine.module(NEXT_MINOR)[0]) == (NEXT_MINOR, "580.190.02")
    assert driver_versions(machine) == {"580.190.02"}


@slow
def test_a_major_upgrade_is_diagnosed_and_repaired(machine):
    add_repository(machine, "cuda-rhel9-x86_64", "nvidia/rhel9/x86_64")
    machine.provision("release", BRANCH_580, "--yes").expect(0, "released")
    assert machine.run(f"cat {LOCK_LIST}; ls /etc/dnf/modules.d") == ""
    become(machine, "rocky", "10.2")
    machine.run("dnf -y --disablerepo='cuda*' install kernel-6.12.0")
    assert "driver-of-old-release" in machine.diagnosis(BRANCH_580).causes
    machine.repair(BRANCH_580)
    assert machine.run("rpm -qa '*nvidia*' | grep -c el9 || :") == "0"
    assert machine.module(RELEASE[10])[0] == "580.178.04"
    assert "cuda-rhel9" not in machine.run("dnf repolist")


def test_a_driver_from_nvidias_guide_is_adopted_and_the_administrators_lock_is_respected(start, rocky_9):
    machine = start(rocky_9)
    add_repository(machine, "cuda-rhel9-x86_64", "nvidia/rhel9/x86_64")
    add_repository(machine, "epel", "epel/9/Everything/x86_64")
    machine.run(
        "dnf -y module install nvidia-driver:580-dkms; dnf -y install python3-dnf-plugin-versionlock; "
        "dnf versionlock add nvidia-driver-cuda lab-tool"
    )
    theirs = machine.run(f"cat {LOCK_LIST}")
    assert machine.converge(T4).host["stack"]["driver"] == {
        "branch": 580,
        "flavor": "proprietary",
        "source": "nvidia",
    }
    assert machine.run("ls /etc/yum.repos.d | grep -c provision || :") == "0"
    assert "a hold on that, and provision did not set it" in machine.refusal(f"{T4}, driver=595")
    machine.provision("uninstall", T4, "--yes", "--without-gpu", "--driver").expect(0, "uninstalled")
    assert machine.run(f"cat {LOCK_LIST}") == theirs


@slow
def test_a_pascal_card_changes_the_flavour_and_keeps_the_release(machine):
    result = machine.converge('gpu="GTX 1080", toolkit=False')
    assert result.transaction["removes"] == ["kmod-nvidia-open-dkms"]
    assert machine.module(RELEASE[9]) == ("580.178.04", "NVIDIA")
    assert "stream=580-dkms" in machine.run("cat /etc/dnf/modules.d/*")


@slow
def test_the_toolkit_cudnn_and_containers_come_and_uninstall_leaves_the_host_as_it_was(start, rocky_9):
    machine, state = (
        start(rocky_9),
        "rpm -qa | sort; find /etc/dnf /etc/yum.repos.d /etc/kernel -type f | sort",
    )
    before = machine.run(state)
    fields = 'gpu="T4", toolkit=True, cuda="12.8", cudnn="9.28", containers=True'
    machine.converge(fields)
    upgrade(machine)
    assert machine.run("rpm -q --qf '%{VERSION}' libcudnn9-cuda-12") == "9.28.1.4"
    shown = machine.run("bash -lc 'test -e $CUDA_HOME/include/cudnn.h && nvcc'", user="student")
    assert "-ccbin /usr/bin/g++" in shown
    machine.provision("uninstall", fields, "--yes", "--without-gpu", "--driver").expect(0, "uninstalled")
    added = set(machine.run(state).split()) - set(before.split())
    assert [name for name in added if not name.startswith(("podman-", "gpg-pubkey-"))] == []


@slow
def test_a_frozen_kernel_stays_until_the_inventory_lets_it_go(machine):
    machine.converge(f"{BRANCH_580}, freeze_kernel=True")
    upgrade(machine, LATER_KERNELS[9][0])
    assert default_kernel(machine) == RELEASE[9]
    machine.converge(BRANCH_580)
    upgrade(machine)
    assert default_kernel(machine) == SAME_MINOR


@slow
def test_a_mirror_without_streams_and_a_broken_third_party_repository_do_no_harm(start, rocky_9):
    machine = start(rocky_9)
    add_repository(machine, "gone")
    index = "/srv/mirror/nvidia/rhel9/x86_64/repodata/repomd.xml"
    machine.run(f"sed -i '/<data type=\"modules\"/,/<\\/data>/d' {index}")
    machine.converge(BRANCH_580)
    machine.run("rm /etc/yum.repos.d/gone.repo")
    upgrade(machine)
    assert driver_versions(machine) == {"580.178.04"}


@slow
def test_a_deleted_library_is_found_and_restored(machine):
    machine.run("rm /usr/lib/x86_64-linux-gnu/libcuda.so.580.178.04; dnf clean all")
    assert "driver-files-damaged" in machine.diagnosis(BRANCH_580).causes
    machine.repair(BRANCH_580)


@slow
def test_a_lock_of_the_administrators_beside_provisions_own_is_in_the_way_and_stays(machine):
    machine.run(f"echo 'nvidia-driver-cuda-3:580*' >>{LOCK_LIST}")
    assert "a hold on that, and provision did not set it" in machine.refusal(f"{T4}, driver=595")
    machine.provision("release", BRANCH_580, "--yes").expect(0, "released")
    assert machine.run(f"cat {LOCK_LIST}") == "nvidia-driver-cuda-3:580*"


@slow
def test_repositories_that_only_root_can_read_are_used_with_sudo_and_named_without(start, rocky_9):
    machine = start(rocky_9)
    machine.run("chmod 600 /etc/yum.repos.d/*.repo")
    said = machine.provision("plan", BRANCH_580, "--without-gpu", login="student").expect(3).host["conflicts"]
    assert "Only root can read /etc/yum.repos.d/" in said[0]
    machine.converge(BRANCH_580)


@slow
def test_a_driver_that_dnf_conf_excludes_is_refused_with_that_cause(start, rocky_9):
    machine = start(rocky_9)
    machine.run("echo 'exclude=*nvidia* cuda*' >>/etc/dnf/dnf.conf")
    assert "an exclude= line in /etc/dnf/dnf.conf" in machine.refusal(f'{T4}, driver="580.178.04"')


@slow
def test_imex_follows_the_driver_to_another_branch(machine):
    machine.run("dnf -y --setopt='provision-nvidia.module_hotfixes=1' install nvidia-imex-580.178.04")
    machine.converge(f"{T4}, driver=595")
    assert machine.run("rpm -q --qf '%{VERSION}' nvidia-imex") == "595.91.07"
