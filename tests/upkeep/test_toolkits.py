"""Toolkits are selected, taken back and pruned, on stand-in packages."""

import pytest
from support.ubuntu import installed

pytestmark = pytest.mark.slow


def test_the_selection_is_rolled_back_and_only_provisions_own_toolkit_is_pruned(ubuntu):
    def run(cuda, *options):
        fields = f'gpu="B200", toolkit=True, cuda="{cuda}"'
        return machine.provision("apply", fields, "--yes", "--without-gpu", *options).expect(0, "installed")

    def selected():
        return machine.run("bash -lc 'echo $CUDA_HOME; readlink -e $CUDA_HOME/lib64/libcudnn.so'", "admin")

    with ubuntu() as machine:
        run("12.9")
        before = selected()
        machine.run("apt-get -y install cuda-toolkit-13-5")
        fates = {one["path"]: one["kept_because"] for one in run("13.0", "--prune").host["leftovers"]}
        assert fates["/usr/local/cuda-12.9"] == fates["/opt/provision/cuda/12.9"] == "--rollback needs it"
        assert selected().startswith("/opt/provision/cuda/13.0")
        run("13.0", "--rollback")
        assert selected() == before
        result = run("12.9", "--prune")
        assert "Remove CUDA toolkit 13.0" in result.steps
        assert [one["path"] for one in result.host["leftovers"]] == ["/usr/local/cuda-13.5"]
        assert list(installed(machine, "cuda-toolkit")) == ["cuda-toolkit-12-9", "cuda-toolkit-13-5"]
        assert selected() == before
