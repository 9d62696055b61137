"""The objects that an inventory is written with."""

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from packaging.specifiers import SpecifierSet
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, PrivateAttr, StrictBool

from provision.catalog.frameworks import FRAMEWORKS, WORKLOADS, FrameworkRow, framework_spellings
from provision.catalog.schema import FrameworkName
from provision.problems import read_text
from provision.spec import pins
from provision.spec.declared import Declared, collecting
from provision.spec.projects.project import Project
from provision.spec.projects.reading import read_project
from provision.spec.secrets import Secret
from provision.text import listed, suggesting
from provision.versions import Dotted

LOCAL = "@local"
VAGRANT = "@vagrant/"

INSTALLERS = ("driver", "cuda", "cudnn", "vc_runtime")


def _matching(pattern: str, advice: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value!r} is not {advice}")
        return value

    return AfterValidator(check)


def _one_or_many(value: object) -> tuple[object, ...]:
    return tuple(value) if isinstance(value, list | tuple) else () if value is None else (value,)


def _instance_of(kind: type[object] | tuple[type[object], ...], advice: str) -> PlainValidator:
    def check(value: object) -> object:
        if not isinstance(value, kind):
            raise ValueError(advice)
        return value

    return PlainValidator(check)


def _path_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _remote_path(value: object) -> object:
    text = _path_text(value)
    return text.replace("/", "\\") if isinstance(text, str) and re.match(r"[A-Za-z]:", text) else text


def _address(value: str) -> str:
    if not re.fullmatch(r"(https?|file)://[^\s\0]+", value):
        raise ValueError("write an address that starts with https://, http:// or file://")
    return value.rstrip("/")


def _repository(value: str) -> str:
    if re.match(r"\w+://[^/]*@", value):
        raise ValueError(
            "this address goes into a file that all users can read: "
            "leave its password to /etc/apt/auth.conf.d, or add the repository to the host by hand"
        )
    if re.search(r'["#;$?]', value):
        raise ValueError('a package manager would misread an address with one of " # ; $ ?')
    return value


def _installers(value: object) -> dict[str, str]:
    if not isinstance(value, dict) or not all(isinstance(path, str | os.PathLike) for path in value.values()):
        raise ValueError('write {"cudnn": "downloads/cudnn.zip"}')
    for name in value.keys() - INSTALLERS:
        raise ValueError(f"there is no installer {name!r}{suggesting(str(name), INSTALLERS)}")
    return {name: os.fspath(path) for name, path in value.items()}


def _deploys(value: object) -> tuple[object, ...]:
    entries = tuple(map(_path_text, _one_or_many(value)))
    if not all(isinstance(entry, str) or callable(entry) for entry in entries):
        raise ValueError("write the path of a pyinfra deploy file, a function, or a list of them")
    return entries


def _proxy(value: str) -> str:
    if not re.fullmatch(r'(https?|socks5h)://[^\s\0";]+', value):
        raise ValueError('write an address such as "http://proxy.lab.example:3128"')
    return value


# None of these may start with a dash, which a program would take for an option.
Account = Annotated[str, _matching(r"\w[\w.@\\$-]*", "the name of an account")]
Machine = Annotated[str, _matching(r"[\w:][\w.:%+-]*", "a host name or address")]
HostName = Annotated[
    str,
    _matching(
        rf"{LOCAL}|{VAGRANT}\w[\w.-]*|(\w[\w.-]*@)?[\w:][\w.:%+-]*",
        'an SSH name such as "ws-01", "@local" or "@vagrant/NAME"',
    ),
]
Label = Annotated[
    str,
    _matching(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", "a name of letters, digits, dots, dashes and underscores"),
]
RemotePath = Annotated[
    str,
    BeforeValidator(_remote_path),
    _matching(r"(/|[A-Za-z]:\\)[^\x00-\x1f]*[^\x00-\x1f/\\]", "an absolute path"),
]
Address = Annotated[str, AfterValidator(_address)]
Repository = Annotated[Address, AfterValidator(_repository)]
Domain = Annotated[str, _matching(r"[\w.:][\w.:-]*", "one host name, domain or address")]
Python = Annotated[Dotted, PlainValidator(pins.parse_python)]
Cuda = Annotated[Dotted, PlainValidator(pins.parse_cuda)]
Cudnn = Annotated[Dotted, PlainValidator(pins.parse_cudnn)]
# It ends up in shebang lines, compiler flags and modulefiles, none of which can quote.
HostFolder = Annotated[
    str,
    _matching(
        r"(/[A-Za-z0-9_][A-Za-z0-9_.+-]*)+", "an absolute path without spaces, such as /data/provision"
    ),
    BeforeValidator(lambda path: path.rstrip("/") if isinstance(path, str) else path),
]
LocalPath = Annotated[str, BeforeValidator(_path_text)]
Deploys = Annotated[tuple[str | Callable[[], object], ...], PlainValidator(_deploys)]
Password = Annotated[
    Secret, _instance_of(Secret, 'keep passwords out of the inventory: write env("VARIABLE")')
]


class SSH(Declared):
    """Overrides what the user's SSH configuration says of a host."""

    positional = "host"

    host: Machine | None = None
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    user: Account | None = None
    key: LocalPath | None = None
    config: LocalPath | None = None


class WinRM(Declared):
    """How to reach a Windows host. Over plain HTTP, NTLM and Kerberos encrypt each message."""

    positional = "host"

    host: Machine | None = None
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    user: Annotated[str, _matching(r"[^\x00-\x1f]+", "the name of an account")] | None = None
    password: Password | None = None
    https: StrictBool | None = None  # by default true, unless the port is 5985
    auth: Literal["ntlm", "kerberos", "basic"] = "ntlm"
    certificate_authority: LocalPath | None = None

    @property
    def uses_https(self) -> bool:
        return self.port != 5985 if self.https is None else self.https


class Mirrors(Declared):
    """Mirror URLs that replace the public ones, and the proxy and CA certificate to reach them."""

    python_index: Address | None = None
    pytorch: Address | None = None
    jax: Address | None = None
    python_builds: Address | None = None
    cudnn: Address | None = None
    bazel: Address | None = None
    windows_driver: Address | None = None
    windows_cuda: Address | None = None
    vc_runtime: Address | None = None
    nvidia: Repository | None = None
    rpmfusion: Repository | None = None
    epel: Repository | None = None
    almalinux_nvidia: Repository | None = None
    rocky_vault: Repository | None = None
    almalinux_vault: Repository | None = None
    container_toolkit: Repository | None = None
    proxy: Annotated[str, AfterValidator(_proxy)] | None = None
    no_proxy: Annotated[tuple[Domain, ...], BeforeValidator(_one_or_many)] = ()
    # Given as a path. Loading the inventory puts the file's certificates in its place.
    certificate_authority: LocalPath | None = None

    def over(self, defaults: "Mirrors") -> "Mirrors":
        return defaults.model_copy(update={name: value for name, value in self if value})


class Framework(Declared):
    """One environment: built by provision, or adopted where `interpreter` names one."""

    positional = "version"
    kind: ClassVar[FrameworkName]

    version: Annotated[SpecifierSet, PlainValidator(pins.parse_versions)] = Field(
        default_factory=SpecifierSet
    )
    name: Label | None = None
    python: Python | None = None
    cuda: Cuda | None = None
    packages: Annotated[
        tuple[Annotated[str, AfterValidator(pins.parse_package)], ...], BeforeValidator(_one_or_many)
    ] = ()
    interpreter: RemotePath | None = None

    @property
    def project(self) -> Project:
        return read_project(self.packages)

    @property
    def is_built_by_user(self) -> bool:
        return isinstance(self, TensorFlow) and self.from_source


class PyTorch(Framework):
    kind = "pytorch"


class TensorFlow(Framework):
    kind = "tensorflow"

    from_source: StrictBool = False


class Jax(Framework):
    kind = "jax"


class Environment(Framework):
    """An environment whose framework, CUDA and Python follow from its packages."""

    positional = "name"
    kind = ""  # the solver works it out

    name: Label
    packages: Annotated[
        tuple[Annotated[str, AfterValidator(pins.parse_demand)], ...], BeforeValidator(_one_or_many)
    ] = ()
    requirements: LocalPath | None = None
    check: LocalPath | None = None
    indexes: Annotated[tuple[Address, ...], BeforeValidator(_one_or_many)] = ()

    # Loading the inventory reads the two files.
    _project: Project | None = PrivateAttr(None)
    _script: str | None = PrivateAttr(None)

    @property
    def project(self) -> Project:
        return self._project or read_project(self.packages)

    @property
    def check_script(self) -> str | None:
        return self._script

    def with_files(self, folder: Path) -> "Environment":
        """Reads the files that it names, counting from `folder`. Raises InvalidInput."""
        entry = self.model_copy()
        file, check = (name and folder / Path(name).expanduser() for name in (self.requirements, self.check))
        entry._project = read_project(self.packages, file or None)
        entry._script = read_text(check) if check else None
        return entry


PUBLIC_CLASSES: dict[FrameworkName, type[Framework]] = {cls.kind: cls for cls in (PyTorch, TensorFlow, Jax)}


def _class_for(row: FrameworkRow) -> type[Framework]:
    if row.name in PUBLIC_CLASSES:
        return PUBLIC_CLASSES[row.name]
    return type(row.title, (Framework,), {"kind": row.name, "__module__": __name__})


CLASSES: dict[FrameworkName, type[Framework]] = {name: _class_for(row) for name, row in FRAMEWORKS.items()}


def parse_frameworks(value: object) -> tuple[Framework, ...]:
    """Parses the `framework` field, and gives each entry its environment's name."""
    entries, mistakes = [], []
    for item in _one_or_many(value):
        try:
            entries.append(_framework(item))
        except ValueError as error:
            mistakes.append(str(error))
    unnamed = Counter(entry.kind for entry in entries if entry.name is None)
    named = [e.model_copy(update={"name": e.name or _default_name(e, unnamed[e.kind] > 1)}) for e in entries]
    for name, count in Counter(entry.name for entry in named).items():
        if count > 1:
            mistakes.append(
                f'{count} environments would be called {name!r}: name them, as in PyTorch(name="old")'
            )
    if mistakes:
        raise ValueError("\n".join(mistakes))
    return tuple(named)


def _framework(item: object) -> Framework:
    if isinstance(item, str):
        kind, versions = pins.parse_requirement(item)
        if kind in WORKLOADS:
            return Environment(name=kind, packages=[f"{kind}{versions}"])
        return CLASSES[kind](version=versions)
    if isinstance(item, Mapping) and len(item) == 1:
        item = _from_mapping(*next(iter(item.items())))
    if not isinstance(item, Framework) or type(item) is Framework:
        raise ValueError(
            f'{item!r} is neither a requirement such as "pytorch==2.7" nor an object such as PyTorch()'
        )
    if isinstance(item, Environment) and (item.version or item.interpreter):
        raise ValueError("an Environment takes no version or interpreter: name the versions in its packages")
    if item.interpreter and item.packages:
        raise ValueError("an adopted environment is never changed: drop either interpreter or packages")
    if item.interpreter and item.is_built_by_user:
        raise ValueError("from_source prepares a build, and interpreter adopts its result: give one of them")
    return item


def framework_class(key: object) -> type[Framework]:
    """The class for the key of an entry such as {"pytorch": {"version": "2.10"}}."""
    if str(key).lower() == "environment":
        return Environment
    name = framework_spellings().get(str(key).lower())
    if name is None:
        raise ValueError(
            f"the key is {listed([*FRAMEWORKS, 'environment'], 'or')}, "
            'as in {pytorch: {version: "2.10", name: new}}'
        )
    return CLASSES[name]


def _from_mapping(key: object, settings: object) -> Framework:
    """This form lets a framework that has no public class take a name, an interpreter and the rest."""
    fields = (
        {str(k): v for k, v in settings.items()} if isinstance(settings, Mapping) else {"version": settings}
    )
    with collecting() as declarations:
        entry = framework_class(key)(**fields)
    if mistakes := [f"{key}.{field}: {message}" for made in declarations for field, message in made.mistakes]:
        raise ValueError("\n".join(mistakes))
    return entry


def _default_name(entry: Framework, has_sibling: bool) -> str:
    pinned = [clause.version.removesuffix(".*") for clause in entry.version if clause.operator == "=="]
    return f"{entry.kind}-{pinned[0]}" if has_sibling and pinned else entry.kind


class Host(Declared):
    """One machine and what it should run. Only the name is required."""

    positional = "name"

    name: HostName
    os: str | None = None
    gpu: Annotated[tuple[str, ...], BeforeValidator(_one_or_many)] = ()
    arch: Annotated[str, PlainValidator(pins.parse_arch)] | None = None
    framework: Annotated[tuple[Framework, ...], PlainValidator(parse_frameworks)] = ()
    python: Python | None = None
    cuda: Cuda | None = None
    cudnn: Cudnn | None = None
    driver: Annotated[pins.DriverPin, PlainValidator(pins.parse_driver)] | None = None
    driver_source: Annotated[pins.DriverSource, PlainValidator(pins.parse_driver_source)] | None = None
    freeze_kernel: StrictBool = False
    toolkit: StrictBool | None = None
    containers: StrictBool = False
    prefix: HostFolder | None = None  # /opt/provision becomes a link to it
    nvswitch: StrictBool | None = None
    scheduler: StrictBool = True  # whether a Slurm node is drained for a change
    groups: Annotated[tuple[Label, ...], BeforeValidator(_one_or_many)] = ()
    user: Account | None = None
    connection: (
        Annotated[SSH | WinRM, _instance_of((SSH, WinRM), 'write SSH(user="admin"), or WinRM(...)')] | None
    ) = None
    vagrant: LocalPath | None = None  # the folder of an @vagrant host's Vagrantfile
    # The user's own pyinfra deploys.
    before: Deploys = ()
    after: Deploys = ()
    # On Windows: a file on the controller, or an address, in place of the catalog's download.
    installers: Annotated[dict[str, str], PlainValidator(_installers)] = Field(default_factory=dict)
    sudo_password: Password | None = None
    enrolment_password: Password | None = None
    mirrors: Annotated[Mirrors, _instance_of(Mirrors, 'write Mirrors(python_index="https://...")')] = Field(
        default_factory=Mirrors.model_construct
    )

    @classmethod
    def _advice_on(cls, unknown_field: str) -> str:
        if unknown_field in SSH.model_fields:
            return f"; write connection=SSH({unknown_field}=...)"
        return super()._advice_on(unknown_field)

    @property
    def is_local(self) -> bool:
        return self.name == LOCAL

    @property
    def vagrant_machine(self) -> str | None:
        return self.name.removeprefix(VAGRANT) if self.name.startswith(VAGRANT) else None

    @property
    def interpreters(self) -> list[str]:
        return [entry.interpreter for entry in self.framework if entry.interpreter]

    def changed(self, **fields: Any) -> "Host":
        return self.model_copy(update=fields)
