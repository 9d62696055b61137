"""A snapshot for each cause: that of a real host, with the rows that the fault changes."""

import json

from support.nvml import H100
from support.snapshots import snapshot

KERNEL, NEWER, VERSION = "6.1.0-50-amd64", "6.12.117-amd64", "535.261.03"
PYTHON = "/opt/provision/envs/ml/bin/python"
UNLOADED = {"modules": "", "nodes": "", "loaded": "", "gpus": "", "pci": "0000:00:02.0\t0x1eb8\t0x030200\t"}


def host(*changes):
    """Each change replaces whole sections, appends to +NAME, or is a pair of old and new text."""
    sections = {**snapshot("debian-12-vm").sections, "symptoms": "hostname\tadas-box.example.org\n"}
    sections["disks"] = ""
    sections |= {f"file {path}": text for path, text in snapshot("debian-12-vm").files.items()}
    for change in changes:
        if isinstance(change, tuple):
            assert any(change[0] in body for body in sections.values())
            sections = {name: body.replace(*change) for name, body in sections.items()}
            continue
        for name, body in change.items():
            before = sections.get(name[1:], "") if name.startswith("+") else ""
            sections[name.lstrip("+")] = f"{before}\n{body}\n".lstrip("\n")
    return sections


def environment(*packages, cuda="", runs=True, python=PYTHON):
    rows = ["kind\tvenv", "owner\troot", "python\t3.11.2", *(f"package\t{p}.dist-info" for p in packages)]
    rows += [f"torch_cuda\t{cuda}"] * bool(cuda) + ["executable\t/usr/bin/python3.11"] * runs
    return {f"environment {python}": "\n".join(rows)}


def torch(version="2.10.0", cuda="12.8", **options):
    wheels = (
        "nvidia_cuda_runtime_cu12-12.8.90",
        "nvidia_cudnn_cu12-9.10.2.21",
        "nvidia_nvjitlink_cu12-12.8.93",
    )
    return environment(f"torch-{version}", *wheels, cuda=cuda, **options)


def windows(package="tensorflow-2.10.1", zlib=True, runtime="14.44"):
    """Made up, unlike the others."""
    home = r"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v11.2"
    venv = {"interpreter": r"C:\Users\ada\venv\Scripts\python.exe", "runs": True, "conda": False}
    venv |= {"settings": "version = 3.10.11", "libraries": [], "torch": "", "startup": ""}
    gpu = {"id": r"PCI\VEN_10DE&DEV_1B80", "compatible": "CC_0300", "problem": 0}
    facts = {"administrator": True, "build": 19045, "server": False, "name": "Windows 10", "machine": "AMD64"}
    facts |= {"boot": "1", "login": "ada", "free": 10**11, "vc_runtime": runtime, "compiler": "", "path": ""}
    facts |= {"pythons": [], "tools": [], "chassis": [], "trusted": []}
    facts |= {"pending_reboot": False, "reboot_asked_in": ""}
    facts["cards"] = [{**gpu, "provider": "NVIDIA", "version": "32.0.15.6094"}]
    facts["gpus"] = {"list": "00000000:01:00.0, 0x1B8010DE, 560.94, GeForce GTX 1080, 6.1", "processes": ""}
    facts["toolkits"] = [{"home": home, "version": "11020"}]
    facts["cudnns"] = [{"library": rf"{home}\bin\cudnn64_8.dll", "version": "8.6.0", "zlib": zlib}]
    facts["environments"] = [{**venv, "packages": [f"{package}.dist-info"]}]
    return {"windows": json.dumps(facts)}


def card(device_id):
    return ("0x1eb8", f"0x{device_id}")


def driver(version):
    return (VERSION, version)


OPEN = ("nvidia-kernel-dkms", "nvidia-open-kernel-dkms")
TENSORFLOW = environment("tensorflow-2.15.0")
TOOLKIT = {"toolkits": "/usr/local/cuda-12.2\t12020", "+symptoms": "libdevice\t/usr/local/cuda-12.2"}
FAILED_BUILD = {
    "failed-builds": f"/var/lib/dkms/nvidia-current/{VERSION}/build/make.log\t{NEWER}\t"
    "nvidia/nv-mmap.c:321:2: error: implicit declaration of function"
}
RUNFILE = {"upkeep": "uninstaller\tyes\nlibcuda\t/usr/lib/x86_64-linux-gnu/libcuda.so.550.120"}
SECURE_BOOT = {"+system": "secure_boot\t1"}

NO_GPU = {"gpus": "", "job driver": "cuInit returned 100"}
WSL = (f"kernel\t{KERNEL}", "kernel\t6.6.87.2-microsoft-standard-WSL2")
FULL_SYMPTOMS = {"+symptoms": "shm\t8000000"}


def beside_torch(*packages):
    return {f"+environment {PYTHON}": "\n".join(f"package\t{name}.dist-info" for name in packages)}


def readings(**changes):
    return {"nvml": json.dumps([{**H100, "address": "0000:00:02.0", **changes}]), "xids": "whole"}


def compiled(name, *targets, is_dependency=False):
    return {
        f"architectures {PYTHON}": json.dumps({name: {"targets": targets, "is_dependency": is_dependency}})
    }


def failing(output):
    return {"job driver": "", f"job pytorch {PYTHON}": f"stage 3 failed\n{output}"}


CASES = {
    "gpu-memory-fault": host(readings(ecc_uncorrected=2)),
    "gsp-timeout": host(readings(recovery_action=1), {"+xids": "0000:00:02\t119\t3"}),
    "pci-bar-unassigned": host(UNLOADED, {"messages": "NVRM: BAR1 is 0M @ 0x0 (PCI:0000:00:02.0)"}),
    "gpu-init-failed": host(
        NO_GPU, {"messages": "NVRM: GPU 0000:00:02.0: RmInitAdapter failed! (0x24:0x72:1568)"}
    ),
    "repository-listed-twice": host(
        {"+symptoms": "source_conflict\tE: Conflicting values set for option Signed-By"}
    ),
    "repository-key-missing": host(
        {"+symptoms": "missing_key\t/usr/share/keyrings/cuda-archive-keyring.gpg"}
    ),
    "driver-packages-conflict": host(
        {"+packages": "libnvidia-gl-470\t470.256.02-1\tii \tn\t\nlibnvidia-gl-525\t525.147.05-1\tiU \tn\t"}
    ),
    "driver-files-damaged": host({"damaged-packages": "libcuda1\tdeleted\t/usr/lib/libcuda.so.535.261.03"}),
    "wsl-gpu-not-shared": host(WSL, UNLOADED, {"pci": "", "packages": ""}),
    "container-engine-isolated": host({"declared": "containers", "+system": "program\tdocker-snap"}),
    "container-toolkit-missing": host({"declared": "containers"}),
    "cdi-spec-unusable": host({"cdi": "/etc/cdi/nvidia.yaml:libcuda.so.535.216.01"}),
    "container-lost-gpu": host({"+system": "container\tyes", "gpus": "", "nvml": '{"error": 999}'}),
    "shared-memory-too-small": host(torch(), failing("RuntimeError: unable to write to file </torch_18_3>")),
    "environment-missing": host({"declared": f"environment\t{PYTHON}"}),
    "environment-damaged": host(torch(), {"damaged-environments": f"{PYTHON}\t9\tdeleted\ttorch/version.py"}),
    "smart-app-control": {
        **windows(),
        "job tensorflow x": "failed\nOSError: [WinError 4551] An Application Control policy",
    },
    "vc-runtime-missing": windows(runtime=""),
    "cuda-wheels-mixed": host(torch(), beside_torch("nvidia_cudnn_cu11-8.5.0.96")),
    "numpy-too-new": host(environment("torch-2.1.2", "numpy-2.1.0", cuda="12.1")),
    "extension-built-for-other-torch": host(torch(), beside_torch("torchvision-0.19.0")),
    "toolkit-missing": host({"declared": "toolkit"}),
    "toolkit-framework-mismatch": host(
        torch(), failing("The detected CUDA version (11.8) mismatches the version that was used to compile")
    ),
    "toolkit-too-old-for-gpu": host(card("2684"), {"toolkits": "/usr/local/cuda-11.7\t11070"}),
    "python-headers-missing": host(
        torch(),
        beside_torch("triton-3.6.0"),
        FULL_SYMPTOMS,
        {"+system": "program\tgcc\npython\t/usr/bin/python3.11"},
    ),
    "c-compiler-missing": host(
        torch(),
        beside_torch("triton-3.6.0"),
        FULL_SYMPTOMS,
        {"+system": "headers\tpython3.11"},
    ),
    "libcuda-link-missing": host(torch(), failing("/usr/bin/ld: cannot find -lcuda")),
    "gpu-off-bus": host({"+symptoms": "lost\t0000:00:02.0"}),
    "packages-half-configured": host({"upkeep": "unfinished\tnvidia-smi"}),
    "driver-of-old-release": host(('VERSION_ID="12"', 'VERSION_ID="13"')),
    "runfile-package-conflict": host(RUNFILE, {"libcuda": "/usr/lib/x86_64-linux-gnu/libcuda.so.550.120"}),
    "wsl-linux-driver": host(
        WSL,
        UNLOADED,
        {"pci": "", "gpus": "00000000:01:00.0, 0x1EB810DE, 560.94, Tesla T4, 7.5"},
    ),
    "driver-branch-dropped-gpu": host(UNLOADED, card("102d")),
    "open-module-on-old-gpu": host(UNLOADED, card("1b80"), OPEN),
    "closed-module-on-blackwell": host(card("2b85"), driver("580.178.04")),
    "kernel-headers-missing": host({"+kernels": f"{NEWER}\tavailable\t1"}),
    "kernel-too-new-for-driver": host({"+kernels": f"{NEWER}\tinstalled\t1"}, FAILED_BUILD),
    "module-not-built-for-kernel": host(UNLOADED, {"kernels": f"{KERNEL}\tinstalled\t1"}),
    "secure-boot-rejects-module": host(UNLOADED, SECURE_BOOT),
    "driver-not-installed": host(
        UNLOADED, {"kernels": f"{KERNEL}\tmissing\t1", "packages": "", "libcuda": ""}
    ),
    "nouveau-owns-gpu": host(UNLOADED, {"pci": "0000:00:02.0\t0x1eb8\t0x030200\tdrivers/nouveau"}),
    "driver-not-loaded": host(UNLOADED),
    "driver-library-mismatch": host((f"Module  {VERSION}", "Module  535.54.03")),
    "uvm-not-loaded": host(
        {"modules": "nvidia 1 0", "redirections": "/etc/modprobe.d/old.conf:alias nvidia-uvm nvidia_367_uvm"}
    ),
    "stale-after-suspend": host(
        {"upkeep": "suspends\t2", "job driver": "cuInit returned 999 (CUDA_ERROR_UNKNOWN)"}
    ),
    "fabric-manager-not-running": host({"+pci": "0000:05:00.0\t0x22a3\t0x068000\t"}),
    "device-permissions": host({"+symptoms": "closed\t/dev/nvidiactl (mode 660, group video)"}),
    "slurm-gpu-count": host({"slurm": "slurm-node n1\nslurm-says State=IDLE\nslurm-says Gres=gpu:t4:2(S:0)"}),
    "gpus-hidden-by-slurm": host(NO_GPU, {"+system": "in_slurm_job\tyes"}),
    "gpus-hidden-by-env": host({"+symptoms": "visible\t=-1"}),
    "stub-libcuda": host({"+symptoms": "on_path\t/usr/local/cuda/lib64/stubs/libcuda.so"}),
    "library-path-shadowing": host(torch(), {"+symptoms": "on_path\t/opt/old/libnvJitLink.so.12.1.105"}),
    "environment-python-gone": host(torch(runs=False)),
    "tensorflow-windows-native": windows("tensorflow-2.16.1"),
    "jax-windows-native": windows("jax-0.4.30"),
    "cpu-only-build": host(environment("torch-2.10.0+cpu")),
    "driver-too-old": host(environment("torch-2.10.0+cu130", cuda="13.0")),
    "gpu-too-new-for-build": host(card("2b85"), driver("580.178.04"), OPEN, torch("2.10.0+cu126", "12.6")),
    "gpu-too-old-for-build": host(card("1b80"), torch()),
    "cuda-libs-missing": host(TENSORFLOW),
    "zlibwapi-missing": windows(zlib=False),
    "cudnn-missing": host(TENSORFLOW, TOOLKIT),
    "cudnn-version-mismatch": host(TENSORFLOW, TOOLKIT, {"cudnn": "/usr/lib/libcudnn.so.8.1.1"}),
    "libdevice-missing": host(
        {"toolkits": "/usr/local/cuda-12.8\t12080\n/usr/local/cuda-12.8\twithout-nvvm"}
    ),
    "gcc-too-new": host(TOOLKIT, {"+symptoms": "gcc\t14"}),
    "gpu-out-of-memory": host(
        torch(), failing("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.")
    ),
}
HEALTHY = {
    "a workstation": host(torch()),
    "system libraries": host(TENSORFLOW, TOOLKIT, {"cudnn": "/usr/lib/libcudnn.so.8.9.7"}),
    "one card chosen": host({"+symptoms": "visible\t=0"}),
    "after a harmless suspend": host({"upkeep": "suspends\t2", "job driver": ""}),
    "an enrolled key": host(SECURE_BOOT),
    "an old kernel without headers": host({"+kernels": "6.1.0-9-amd64\tmissing\t2e9"}),
    "an error that has been mended": host(
        {"messages": "NVRM: API mismatch: the client has the version 550.1"}
    ),
    "forward compatibility": host(
        ("/usr/lib/x86_64-linux-gnu/nvidia/current/", "/usr/local/cuda/compat/libcuda.so.580.1\n/")
    ),
    "an earlier driver of the same release": host(driver("525.147.05")),
    "someone else's broken package": host({"upkeep": "unfinished\tzoom"}),
    "an older kernel by choice": host(
        {"+kernels": f"{NEWER}\tinstalled\t2e9", "next-boot": f"GRUB_DEFAULT=Advanced>Linux {KERNEL}"},
        FAILED_BUILD,
    ),
    "no validation by shim": host(SECURE_BOOT, {"+kernels": f"build\t{KERNEL}\tnvidia.ko\tNVIDIA\t"}),
    "a CPU JAX and an old toolkit beside PyTorch": host(
        torch(),
        TOOLKIT,
        {f"+environment {PYTHON}": "package\tjax-0.4.30.dist-info", "+symptoms": "gcc\t14"},
        {"job driver": "", f"job pytorch {PYTHON}": "", f"job jax {PYTHON}": "it sees no GPU"},
    ),
    "windows": windows(),
    "healthy hardware": host(readings()),
    "a program's Xid": host(readings(), {"+xids": "0000:00:02\t31\t5"}),
    "a package with some libraries for one card only": host(torch(), compiled("vllm", "sm_75", "sm_90a")),
    "a dependency for other cards": host(torch(), compiled("deep-gemm", "sm_90a", is_dependency=True)),
    "two sets of wheels that compute": host(
        torch(), beside_torch("nvidia_cudnn_cu11-8.5.0.96"), {"job driver": "", f"job pytorch {PYTHON}": ""}
    ),
}
