"""The tools take memory and print text in proportion to their input, and users' text stays text."""

import json
import os
import struct
import subprocess
import sys

import numpy as np
import pytest

from precompute.datasets import audio_args, entries, failures, make_clips, precompute
from support.paths import BIN

NASTY = "a\n\x1b[2J\x7f\x9b\u202e"
PROGRAMS = ["shmtensord", "shm-gateway", "shm-precompute", "shm-ls", "shm-put", "shm-get", "shm-rm"]
ONE = np.zeros(1, np.uint8)


def measured(*command):
    """What the command wrote to standard error, and its peak memory in MiB."""
    # Through a small parent, because a process inherits the peak of the one that forked it.
    report = "os.dup2(1, 2); os.spawnv(os.P_WAIT, sys.argv[1], sys.argv[1:]); print(getrusage(-1).ru_maxrss)"
    program = [sys.executable, "-c", f"import os, sys; from resource import getrusage; {report}"]
    unquarantined = os.environ | {"ASAN_OPTIONS": "quarantine_size_mb=0"}
    *lines, peak = subprocess.check_output([*program, *command], text=True, env=unquarantined).splitlines()
    return "\n".join(lines), int(peak) >> 10


def is_text(printed):
    return all(map(str.isprintable, printed.split("\n")))


HEADERS = {
    "nested": (b'{"a":' + b"[" * 8_000_000, "nest deeper than 16"),
    "wide": (b'{"a":[' + b"{}," * 2_500_000, "over 262144 values"),
    "blank": (b"{" + b"\n" * 8_000_000 + b"x", "not valid JSON"),
    "long": (b"{}" + b" " * (17 << 20), "the limit is 16777216"),
    "tensors": (json.dumps({str(i): {} for i in range(500_000)}).encode(), "up to 1024 tensors"),
}


@pytest.mark.parametrize("form", HEADERS)
def test_a_safetensors_header_is_refused_in_little_memory(daemon, tmp_path, form):
    def put(header):
        (tmp_path / "a.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
        return measured(BIN / "shm-put", "--socket", daemon.socket, "a", tmp_path / "a.safetensors")

    header, reason = HEADERS[form]
    printed, peak = put(header)
    assert reason in printed and len(printed) < 500
    assert peak < put(b"{")[1] + 100


def test_metadata_is_printed_in_its_writers_order(daemon, client):
    meta = {"z": {"": [], "b": [{}, [1.5, None], "é{"], "a": {}}} | {f"{-i:x}": 0 for i in range(60_000)}
    client.put("a", ONE, meta=meta)
    line = json.dumps(meta, separators=(",", ":"))
    assert daemon.tool("shm-get", "a", "--meta").stdout == line + "\n"
    assert daemon.tool("shm-ls", "--json", "-o", "meta").stdout.endswith(f'"objects":[{{"meta":{line}}}]}}\n')
    assert daemon.tool("shm-ls", "-o", "meta").stdout == "META\n" + line.replace(r"\u00e9", "é") + "\n"


def test_one_wide_object_does_not_pad_the_other_lines(daemon, client):
    def lines():
        return daemon.tool("shm-ls", "-o", "key,meta,tensors,state").stdout.splitlines()

    client.put("a", ONE)
    before = lines()
    client.put("z" * 1000, {f"layers.{i}.weight": ONE for i in range(500)}, meta={"note": "x" * 9999})
    *others, wide = lines()
    assert others == before
    assert wide.startswith("z" * 1000 + "  {") and wide.endswith("layers.499.weight uint8[1]  sealed")


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("argument", [NASTY, "x" * 100_000], ids=["nasty", "long"])
def test_a_usage_error_is_one_short_line(program, argument):
    if not (BIN / program).exists():
        pytest.skip(f"this build has no {program}")
    command = ["video", "folder"] if program == "shm-precompute" else []
    done = subprocess.run([BIN / program, *command, f"--a{argument}"], capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.startswith(f"{program}: ")
    assert done.stderr[:-1].isprintable() and len(done.stderr) < 1200


def test_paths_in_a_report_are_short_and_stay_text(tmp_path):
    inlined = "data:image/jpeg;base64," + "A" * 2_000_000
    listing = tmp_path / "list.jsonl"
    listing.write_text("".join(json.dumps({"image": path}) + "\n" for path in (inlined, NASTY, "b/" * 2000)))
    printed = precompute("image", tmp_path, listing, "--save-dir", tmp_path / "out", status=1)
    (report,) = (tmp_path / "out").glob("precompute-report.*")
    assert len(printed) < 3000 and is_text(printed) and is_text(report.read_text())
    reasons = failures(tmp_path / "out")
    assert reasons[f"{listing}:1"].endswith("has 2000023 bytes, and the limit is 4095")
    assert "No such file" in reasons[f"{tmp_path}/{NASTY}"]


@pytest.mark.parametrize("extension", ["json", "jsonl"])
def test_a_long_list_takes_no_memory_for_its_other_fields(tmp_path, extension):
    (clip,) = make_clips(tmp_path, 1)
    (tmp_path / "train.jsonl").unlink()
    record = json.dumps({"audio_path": str(clip), "turns": [{"text": "x" * 100}] * 1000})

    def peak(count):
        content = "\n".join([record] * count) if extension == "jsonl" else f"[{','.join([record] * count)}]"
        (tmp_path / f"train.{extension}").write_text(content)
        printed, mebibytes = measured(BIN / "shm-precompute", *audio_args(tmp_path))
        assert "1 written, 0 skipped, 0 failed" in printed
        return mebibytes

    assert peak(400) < peak(1) + 20


def test_a_record_over_the_limits_costs_only_itself(tmp_path):
    (clip,) = make_clips(tmp_path, 1)
    split = tmp_path / "train.jsonl"
    bad = {
        '{"x": ' + "[" * 100_000: "nest deeper than 1000",
        json.dumps({"audio_path": [0] * 1_100_000}): "audio_path is not a path",
        '{"x": NaM}': "not valid JSON",
        " " * (65 << 20) + "{}": "the line is longer than 64.0 MiB",
    }
    split.write_text("\n".join([*bad, split.read_text()]))
    precompute(*audio_args(tmp_path), status=1)
    reasons = failures(tmp_path / "cache")
    for line, reason in enumerate(bad.values(), 1):
        assert reason in reasons[f"{split}:{line}"]
    assert list(entries(tmp_path / "cache")) == [str(clip)]
