import json
import re
import subprocess

import pytest

from support.media import noise_wav, pattern_video
from support.processes import eventually

pytestmark = pytest.mark.timeout(1200)


def test_the_socket_starts_the_service_for_members_only(machine, tmp_path):
    assert machine.service("ActiveState") == "inactive"
    machine.copy_in(noise_wav(tmp_path / "a.wav"), "/home/member/a.wav")
    machine.copy_in(pattern_video(tmp_path / "a.mp4"), "/home/member/a.mp4")
    machine.run("chown -R member /home/member; chmod -R go= /home/member")
    machine.run("cd /home/member; shm-put --audio whisper a.wav; shm-put --video frame-cache a.mp4", "member")
    audio, video = json.loads(machine.run("shm-ls --json", "member"))["objects"]
    assert audio["tensors"][0]["shape"] == [80, 3000] and video["tensors"][0]["name"] == "frame_tensor"

    for attempt in ("shm-ls", "shm-put a /etc/passwd", "head -c1 /dev/shm/shmtensor.*.pool"):
        refused = machine.attempt(attempt, "outsider")
        assert refused.returncode == 1 and re.search("may not use|Permission denied", refused.stderr)

    machine.attempt("shm-put --audio whisper /etc/passwd", "member")
    warning = eventually(lambda: machine.run("journalctl -q -t shmtensord -p warning -o cat"))
    assert re.fullmatch(r"audio request of user \d+ failed: .*", warning)
    machine.run("shm-ls --metrics | /opt/prometheus/usr/bin/promtool check metrics")


def test_the_disk_is_off_until_it_is_set_and_a_member_can_fill_it(machine, tmp_path):
    machine.copy_in(pattern_video(tmp_path / "a.mp4"), "/home/member/a.mp4")
    request = "shm-put --video frame-cache /home/member/a.mp4; shm-rm --prefix @"
    machine.run(request, "member")
    assert machine.run("ls /var/cache/shmtensor") == ""
    machine.run("sed -i 's/^#DISK/DISK/' /etc/shmtensor/default.conf; systemctl restart shmtensor")
    machine.run(request, "member")
    eventually(lambda: machine.run("find /var/cache/shmtensor -name '*.safetensors' -group shmtensor"))
    machine.run("shm-precompute video /home/member --preset qwen2.5-vl --disk /var/cache/shmtensor", "member")
    machine.run(f"{request}; {request.replace('frame-cache', 'qwen2.5-vl')}", "member")
    stats = json.loads(machine.run("shm-ls --json", "member"))["stats"]
    assert (stats["disk_hits"], stats["disk_errors"]) == (2, 0)
    assert machine.attempt("ls /var/cache/shmtensor", "outsider").returncode != 0


def test_the_gateway_is_off_until_it_is_enabled_and_serves_members_only(machine):
    assert machine.service("UnitFileState", "shmtensor-gateway") == "disabled"
    machine.run("""(umask 077; head -c 32 /dev/urandom | base64 > /etc/shmtensor/default.secret)
        echo GATEWAY_LISTEN=127.0.0.1:7421 >> /etc/shmtensor/default.conf
        systemctl enable --now shmtensor-gateway""")
    fetch = "shm-get k --node 127.0.0.1:7421 | wc -c"
    assert machine.run(f"head -c 8M /dev/urandom | shm-put k -; {fetch}", "member") == str(8 << 20)
    assert machine.run("stat -c %a:%G /run/shmtensor/default.sock.gateway") == "660:shmtensor"
    metrics = machine.run("shm-ls --metrics")
    assert "shmtensor_gateway_sent_transfers_total 1" in metrics
    machine.run("/opt/prometheus/usr/bin/promtool check metrics", input=metrics + "\n")
    machine.run("dpkg --remove shmtensor")
    assert machine.service("ActiveState", "shmtensor-gateway") == "inactive"


def test_it_is_hardened(machine):
    for unit in ("shmtensor", "shmtensor@a", "shmtensor-gateway", "shmtensor-gateway@a"):
        report = machine.run(
            f"systemd-analyze verify {unit}.service; systemd-analyze security {unit}.service"
        )
        print(report.splitlines()[-1])
        assert float(re.search(r"exposure level for .*: ([\d.]+)", report)[1]) <= 2.5


def test_no_way_of_restarting_loses_an_object_or_breaks_a_view(machine):
    machine.run("yes held | head -c 8M | shm-put held -; echo kept | shm-put kept -")
    # shm-get writes from the object's own memory, so a pipe that nobody reads keeps its view in use.
    with subprocess.Popen([*machine.enter, "shm-get held"], stdout=subprocess.PIPE) as holder:
        assert holder.stdout.read(5) == b"held\n"
        machine.run("shm-rm held")
        for disturbance in (
            "systemctl restart shmtensor",
            "kill -9 {}",
            "kill -STOP {}",
            "dpkg -i /root/shmtensor.deb",
        ):
            before = machine.service("MainPID")
            machine.run(disturbance.format(before))
            machine.run("head -c 16M /dev/zero | shm-put filler -; shm-rm filler")
            assert machine.service("MainPID") not in (before, "0")
            assert machine.run("shm-get kept") == "kept"
        assert holder.stdout.read() == (b"held\n" * (2 << 20))[5 : 8 << 20]
    assert "Watchdog timeout" in machine.run("journalctl -u shmtensor")


def test_tenants_are_apart_and_removal_frees_all_memory(machine):
    machine.run("""useradd --system --user-group shmtensor-a; usermod -aG shmtensor-a outsider
        echo CAPACITY=32M > /etc/shmtensor/a.conf; systemctl enable --now shmtensor@a.socket""")
    tenant = "export SHMTENSOR_SOCKET=/run/shmtensor-a/default.sock; "
    assert "32.0 MiB" in machine.run(tenant + "shm-put a /etc/passwd; shm-ls --summary", "outsider")
    assert machine.attempt(tenant + "shm-get a", "member").returncode == 1
    machine.run("shm-put b /etc/passwd", "member")

    machine.run("dpkg --remove shmtensor")
    assert machine.run("ls /dev/shm") == ""
    machine.run("dpkg -i /root/shmtensor.deb")
    assert json.loads(machine.run("shm-ls --json", "member"))["objects"] == []
