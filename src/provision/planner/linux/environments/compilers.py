"""The compilers and headers that environments need: for Triton, and for packages without a wheel."""

from collections.abc import Iterator

from provision.layout import cuda_home
from provision.planner import environments
from provision.planner.linux.toolkit import Compilers, gathered, is_present
from provision.planner.linux.transaction import Wanted
from provision.planner.target import Target
from provision.solver import Environment

# Up to 1.13, PyTorch knows no later architecture of this major version.
_ADA, _AMPERE = "8.9", "8.6"


def needs_compiler(target: Target, environment: Environment) -> bool:
    if environment.adopted or environment.from_source:
        return False
    is_to_be_built = environment in environments.to_build(target)
    builds = environment.needs_nvcc or (environment.builds_packages and is_to_be_built)
    return builds or environments.uses_triton(target, environment)


def missing_tools(target: Target, environment: Environment) -> Iterator[str]:
    """Those of "g++", "Python.h" and "git" that it needs, and that the host lacks."""
    snapshot, python = target.snapshot, environment.python
    if not needs_compiler(target, environment):
        return
    if not snapshot.programs.issuperset(("gcc", "g++")):
        yield "g++"
    # A Python that uv downloads has its headers.
    is_the_systems = python in snapshot.pythons or python == target.request.system.python
    if is_the_systems and python not in snapshot.pythons_with_headers:
        yield "Python.h"
    if "git" not in snapshot.programs and any("git+" in one.declared for one in environment.addresses):
        yield "git"


def add_packages(target: Target, wanted: Wanted, compilers: Compilers) -> None:
    for environment in target.stack.environments:
        purpose = (
            "the tools to compile packages"
            if environment.builds_packages or environment.needs_nvcc
            else "the tools for torch.compile"
        )
        names = {
            "g++": compilers.default_compiler,
            "Python.h": compilers.python_headers(target, environment),
            "git": "git",
        }
        wanted.add(purpose, [names[tool] for tool in missing_tools(target, environment)])
        if version := _nvccs_compiler(target, environment):
            compiler = compilers.gcc(target, version)
            wanted.add(purpose, [] if is_present(target, compiler) else [compiler.package])
    if "libGL" not in target.snapshot.programs and any(map(_has_opencv, environments.to_build(target))):
        wanted.add("the libraries for OpenCV", compilers.opencv_libraries(target))


def _has_opencv(environment: Environment) -> bool:
    names = {*environment.other_packages, *(pin.name for pin in environment.pins)}
    return bool(names & {"opencv-python", "opencv-contrib-python"})


def _nvccs_compiler(target: Target, environment: Environment) -> int | None:
    toolkit = target.stack.toolkit if environment.needs_toolkit_to_compile else None
    cuda = toolkit.cuda if toolkit else environment.cuda
    return target.request.host_compiler(cuda) if environment.needs_nvcc and cuda else None


def cuda_variables(target: Target, environment: Environment, compilers: Compilers | None) -> dict[str, str]:
    """For compiling against the environment's framework. @SITE@ stands for its site-packages."""
    if not environment.needs_nvcc:
        return {}
    toolkit, variables = target.stack.toolkit, {}
    if not (environment.needs_toolkit_to_compile and toolkit):
        variables["CUDA_HOME"] = f"@SITE@/nvidia/cu{environment.cuda[0] if environment.cuda else ''}"
    else:
        variables["CUDA_HOME"] = (
            cuda_home(toolkit.cuda) if compilers and gathered(target) else toolkit.home or ""
        )
    if version := _nvccs_compiler(target, environment):
        path = compilers.gcc(target, version).path if compilers else f"/usr/bin/g++-{version}"
        variables |= {"CXX": path, "CC": path.replace("g++", "gcc")}
    capabilities = sorted({card.capability for card in target.request.cards})
    knows_ada = environment.framework != "pytorch" or environment.version.major >= 2
    names = (_AMPERE if str(one) == _ADA and not knows_ada else str(one) for one in capabilities)
    return variables | {
        "TORCH_CUDA_ARCH_LIST": ";".join(dict.fromkeys(names)),
        # flash-attn reads its own list, and knows only the first of each major version.
        "FLASH_ATTN_CUDA_ARCHS": ";".join(dict.fromkeys(f"{one[0]}0" for one in capabilities)),
    }
