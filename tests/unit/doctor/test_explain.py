"""Real reports, as they were posted and as terminals and journals garble them."""

import io
import json
import textwrap
import tracemalloc

import pytest
from support.cli import REPOSITORY, provision

from provision.doctor import transcript
from provision.doctor.explain import explain, signs
from provision.doctor.findings import causes

LOGS = REPOSITORY / "tests/unit/logs"
REPORTS = {entry["file"]: entry for entry in json.loads((LOGS / "index.json").read_text())}
MISMATCH = b"Failed to initialize NVML: Driver/library version mismatch\n"


def each_line(change):
    return lambda text: "\n".join(map(change, text.splitlines())).encode()


GARBLINGS = {
    "as posted": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "coloured": each_line(lambda line: "\x1b[1;31m" + line.replace(": ", ":\x1b[0m ")),
    "journal": each_line(lambda line: f"Dec 25 09:00:01 lab python[412]: {line}"),
    "wrapped at words": each_line(lambda line: textwrap.fill(line, 72)),
    "wrapped anywhere": each_line(lambda line: "\n".join(line[i : i + 80] for i in range(0, len(line), 80))),
}


def explained(data):
    return explain(transcript.pieces(io.BytesIO(data)))


def named(data):
    return [found.cause for found in explained(data).findings]


@pytest.mark.parametrize("garbling", GARBLINGS)
def test_every_report_has_its_cause_first(garbling):
    wrong = {}
    for file, entry in REPORTS.items():
        found = named(GARBLINGS[garbling]((LOGS / file).read_text()))
        right = [entry["cause"], *entry["also_acceptable"]]
        if (found != []) if entry["cause"] == "none" else not (found and found[0] in right):
            wrong[file] = found
    assert wrong == {}


def test_noise_is_named_as_harmless():
    assert all(explained(path.read_bytes()).harmless for path in LOGS.glob("healthy-*"))


def test_an_ambiguous_text_ranks_its_causes_and_tells_them_apart():
    found = explained(
        b"NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."
    ).findings
    assert len(found) > 2
    assert all(not one.is_certain and one.to_json()["check"] for one in found)


@pytest.mark.parametrize(
    ("text", "certain"),
    [
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 22.78 GiB. GPU 0 has a total", True),
        (
            "OOM when allocating tensor with shape[1,64,288,800] and type float on "
            "/job:localhost/replica:0/task:0/device:GPU:0 by allocator GPU_0_bfc",
            True,
        ),
        ("XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8.00GiB", False),
    ],
)
def test_a_full_gpu_is_named(text, certain):
    (found,) = explained(text.encode()).findings
    assert (found.cause, found.is_certain) == ("gpu-out-of-memory", certain)


def test_a_lack_of_main_memory_is_not_blamed_on_the_gpu():
    text = (
        b"Out of memory: Killed process 4242 (python)\nOOM "
        b"when allocating tensor with shape[9] on /device:CPU:0"
    )
    assert explained(text).findings == []


def test_signs_and_causes_match():
    by_numbers = {"gpu-too-new-for-build", "gpu-too-old-for-build"}
    only_on_hosts = {"driver-not-loaded", "driver-of-old-release", "driver-files-damaged"}
    only_on_hosts |= {"environment-missing", "environment-damaged", "gpus-hidden-by-slurm", "slurm-gpu-count"}
    assert {cause for sign in signs() for cause in sign.causes} | by_numbers | only_on_hosts == set(causes())


@pytest.mark.parametrize("offset", [-70, -30, -1, 0])
def test_a_message_is_found_across_two_pieces(monkeypatch, offset):
    monkeypatch.setattr(transcript, "_PIECE", 10_000)
    assert named(b"x\n" * 4000 + b"y" * (2000 + offset) + MISMATCH) == ["driver-library-mismatch"]


@pytest.mark.parametrize("filler", [b"step 1 loss 0.25 cuda nvidia\n", b"libcud"])
def test_memory_does_not_grow_with_the_log(monkeypatch, filler):
    def peak(pieces):
        stream = io.BytesIO(filler * (pieces * 20_000 // len(filler)) + MISMATCH)
        tracemalloc.start()
        assert explain(transcript.pieces(stream)).findings
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    monkeypatch.setattr(transcript, "_PIECE", 20_000)
    peak(1)
    assert peak(30) < 1.5 * peak(3)


@pytest.mark.subprocess
def test_the_command(tmp_path):
    result = provision("explain", LOGS / "driver-library-mismatch-1.txt", "--json").expect(0)
    assert json.loads(result.stdout)["findings"][0]["cause"] == "driver-library-mismatch"
    assert "cannot be read" in provision("explain", tmp_path / "absent").expect(2).stderr
