"""How the controller finds a host's dnf repositories, and goes on with a download."""

from dataclasses import replace

import pytest
from support.upstream import upstream_in

from provision import Host
from provision.bundle.dnf import DnfSources
from provision.bundle.download import DownloadFailed, Remote
from provision.bundle.filling import opened
from provision.engine.solving import SolveOptions, solve_offline

REPOMD = '<repomd xmlns="http://linux.duke.edu/metadata/repo"><revision>1</revision></repomd>'


@pytest.fixture
def upstream(tmp_path):
    with upstream_in(tmp_path / "upstream") as served:
        (served.folder / "pub/repodata").mkdir(parents=True)
        (served.folder / "pub/repodata/repomd.xml").write_text(REPOMD)
        yield served


@pytest.fixture
def filling(tmp_path):
    with opened(tmp_path / "bundle") as folder:
        yield folder


@pytest.fixture
def sources(catalog):
    def of(entry):
        target = solve_offline(
            Host("a", os="rocky-9", gpu="T4", toolkit=False), catalog, SolveOptions()
        ).target
        files = {"/etc/yum.repos.d/a.repo": f"[baseos]\n{entry}\n", "/etc/dnf/vars/contentdir": "pub/rocky\n"}
        return DnfSources(replace(target, snapshot=replace(target.snapshot, files=files)), [], {})

    return of


def test_dnfs_variables_are_filled_in(sources):
    (source,) = sources("baseurl=http://m/$contentdir/${releasever}${releasever_minor:+z}/$basearch/").found
    assert (source.folder, source.address) == ("rocky-9-x86_64/baseos", "http://m/pub/rocky/9/x86_64/")


@pytest.mark.parametrize(
    ("option", "form"),
    [
        ("mirrorlist", "# mirrors\n{0}/gone/\n{0}/pub/\n"),
        ("metalink", '<url type="http">{0}/pub/repodata/repomd.xml</url>'),
    ],
)
def test_the_first_mirror_that_answers_is_taken(sources, upstream, filling, option, form):
    (upstream.folder / "list").write_text(form.format(upstream.address))
    found = sources(f"{option}={upstream.address}/list")
    assert found.fetch_index(filling, found.found[0]) == f"{upstream.address}/pub"


def test_a_host_cannot_have_the_controller_bundle_a_file_of_the_controllers(sources, filling, tmp_path):
    (tmp_path / "private").write_text("secret")
    found = sources(f"mirrorlist=file://{tmp_path}/private")
    with pytest.raises(DownloadFailed, match="only HTTP and HTTPS"):
        found.fetch_index(filling, found.found[0])
    assert filling.manifest.files == {}


def test_a_file_with_another_hash_than_its_index_says_is_not_kept(upstream, filling):
    with pytest.raises(DownloadFailed, match="hash or size is wrong"):
        filling.fetch(Remote("a/b", f"{upstream.address}/pub/repodata/repomd.xml", "0" * 64))
    assert list(filling.folder.glob("*/*")) == []
