"""The compiler, the Bazel and the answers to ./configure that building TensorFlow takes."""

import shlex
from collections.abc import Iterator

from provision.catalog.schema import SourceBuild
from provision.layout import ROOT, bazel_path, build_settings_path, cuda_home
from provision.planner import network
from provision.planner.linux import toolkit
from provision.planner.linux.repositories import MANAGED
from provision.planner.linux.steps import InstallBazel, WriteFile
from provision.planner.linux.toolkit import Compiler, Compilers
from provision.planner.linux.transaction import Wanted
from provision.planner.target import Plan, Target
from provision.solver import Environment

_PROGRAMS = ("git", "patch", "unzip")
_LATER_CLANGS = 3


def _builds(target: Target) -> Iterator[tuple[Environment, SourceBuild]]:
    for environment in target.stack.environments:
        if environment.from_source and (recipe := target.request.catalog.source_build(environment.version)):
            yield environment, recipe


def _compilers(target: Target, recipe: SourceBuild, compilers: Compilers) -> list[Compiler]:
    """The tested one, and then the nearest."""
    tested = recipe.compiler_version
    if recipe.compiler == "clang":
        return [compilers.clang(version) for version in range(tested, tested + _LATER_CLANGS + 1)]
    assert target.stack.toolkit
    return [compilers.gcc(target, tested), toolkit.host_compiler(target, target.stack.toolkit, compilers)]


def _chosen(target: Target, environment: Environment, choices: list[Compiler]) -> Compiler:
    settings = target.snapshot.files.get(build_settings_path(environment.name), "")
    kept = (c for c in choices if toolkit.is_present(target, c) and f"={_c_compiler(c)}\n" in settings)
    obtainable = (c for c in choices if c.package not in target.unavailable)
    return next(kept, None) or next(obtainable, choices[0])


def _c_compiler(compiler: Compiler) -> str:
    return compiler.path.replace("g++", "gcc")


def add_packages(target: Target, plan: Plan, wanted: Wanted, compilers: Compilers) -> None:
    for environment, recipe in _builds(target):
        choices = _compilers(target, recipe, compilers)
        compiler = _chosen(target, environment, choices)
        missing = [] if toolkit.is_present(target, compiler) else [compiler.package]
        missing += (name for name in _PROGRAMS if name not in target.snapshot.programs)
        wanted.needs_components |= (
            wanted.add(f"the tools to build {environment.title}", missing)
            and target.request.system.family == "ubuntu"
        )
        if compiler != choices[0]:
            plan.warnings.append(
                f"{environment.title} was tested with {choices[0].package}, "
                "which the host's package sources lack. "
                f"{compiler.package} is the nearest."
            )


def add_steps(target: Target, plan: Plan, compilers: Compilers) -> None:
    for environment, recipe in _builds(target):
        bazel = InstallBazel(
            version=recipe.bazel,
            url=f"{network.address_of(target, 'bazel')}/{recipe.bazel}/"
            f"bazel-{recipe.bazel}-linux-{target.request.processor.bazel_name}",
            sha256=target.request.catalog.bazels[recipe.bazel],
            variables=network.variables(target),
            reason=f"{environment.title} was tested with it",
            space={ROOT: 10**8},
        )
        if bazel_path(recipe.bazel) not in target.snapshot.tools and bazel not in plan.steps:
            plan.steps.append(bazel)
        compiler = _chosen(target, environment, _compilers(target, recipe, compilers))
        path, content = (
            build_settings_path(environment.name),
            _settings(target, environment, recipe, compiler),
        )
        if not target.snapshot.has_file(path, content):
            title, reason = f"Answer ./configure for {environment.title}", "you then run the build yourself"
            plan.steps.append(
                WriteFile(title=title, path=path, content=content, on_rollback="restore", reason=reason)
            )


def _settings(target: Target, environment: Environment, recipe: SourceBuild, compiler: Compiler) -> str:
    capabilities = ",".join(map(str, sorted({card.capability for card in target.request.cards})))
    home = cuda_home(environment.cuda) if environment.system_libraries and environment.cuda else None
    is_clang = recipe.compiler == "clang"
    answers: dict[str, object] = {
        "PYTHON_BIN_PATH": environment.interpreter,
        "USE_DEFAULT_PYTHON_LIB_PATH": 1,
        "HERMETIC_PYTHON_VERSION" if recipe.hermetic else "TF_PYTHON_VERSION": environment.python,
        "TF_NEED_ROCM": 0,
        "TF_NEED_CUDA": 1,
        "TF_NEED_TENSORRT": 0,
        "TF_CUDA_CLANG": int(is_clang),
        "CLANG_CUDA_COMPILER_PATH" if is_clang else "GCC_HOST_COMPILER_PATH": _c_compiler(compiler),
        "CC_OPT_FLAGS": "-Wno-sign-compare",
        "TF_SET_ANDROID_WORKSPACE": 0,
    }
    if recipe.hermetic:
        answers |= {
            "HERMETIC_CUDA_COMPUTE_CAPABILITIES": capabilities,
            "LOCAL_CUDA_PATH": home,
            "LOCAL_CUDNN_PATH": home,
        }
    else:
        answers |= {
            "TF_CUDA_COMPUTE_CAPABILITIES": capabilities,
            "TF_CUDA_VERSION": environment.cuda,
            "TF_CUDNN_VERSION": environment.cudnn and environment.cudnn[0],
            **dict.fromkeys(("TF_CUDA_PATHS", "CUDA_TOOLKIT_PATH", "CUDNN_INSTALL_PATH"), home),
        }
    folders = f"{bazel_path(recipe.bazel).rpartition('/')[0]}:{environment.path}/bin"
    return (
        f"{MANAGED}# Source this, and in a checkout of v{environment.version} run: ./configure </dev/null\n"
        f'export PATH="{folders}:$PATH"\n'
        + "".join(
            f"export {name}={shlex.quote(str(value))}\n"
            for name, value in answers.items()
            if value is not None
        )
    )
