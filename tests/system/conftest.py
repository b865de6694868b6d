"""A container of this machine's release, with a real systemd, the package installed, and no network."""

import os
import platform
import shutil
import subprocess

import pytest

from support.paths import CACHE, ROOT
from support.processes import children_of, eventually


def base_image(package):
    """Has the package's dependencies, and promtool, but not the package. It is kept for the next run."""
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    needs = subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True).strip()
    image, stamp = CACHE / release, CACHE / f"{release}.installed"
    if stamp.exists() and stamp.read_text() == needs:
        return image
    stamp.unlink(missing_ok=True)
    shutil.rmtree(image, ignore_errors=True)
    components = "main,universe" if platform.freedesktop_os_release()["ID"] == "ubuntu" else "main"
    options = ["--variant=minbase", "--include=systemd,dbus", f"--components={components}"]
    subprocess.run(["debootstrap", *options, release, image], check=True)
    shutil.copy("/etc/hosts", image / "etc")
    # Prometheus is unpacked, not installed, so that its server never starts.
    setup = """apt-get update && apt-get satisfy -y --no-install-recommends "$0" &&
        apt-get download prometheus && dpkg-deb -x prometheus_*.deb /opt/prometheus && apt-get clean"""
    subprocess.run(["chroot", image, "sh", "-c", setup, needs], check=True)
    stamp.write_text(needs)
    return image


class Machine:
    def __init__(self, init):
        self.enter = ["nsenter", f"--target={init}", "--all", "--root", "--wdns=/", "env", "-i"]
        self.enter += ["PATH=/usr/sbin:/usr/bin:/sbin:/bin", "sh", "-ec"]

    def attempt(self, commands, user="root", **options):
        as_user = ['exec setpriv --reuid "$0" --regid "$0" --init-groups sh -ec "$1"', user, commands]
        return subprocess.run([*self.enter, *as_user], **{"capture_output": True, "text": True, **options})

    def run(self, commands, user="root", **options):
        result = self.attempt(commands, user, **options)
        assert result.returncode == 0, result.stderr + self.attempt("journalctl -n 30").stdout
        return result.stdout.strip()

    def copy_in(self, source, target):
        with open(source, "rb") as file:
            self.run(f"cat > {target}", stdin=file)

    def service(self, field, unit="shmtensor"):
        return self.run(f"systemctl show --value -p {field} {unit}")


@pytest.fixture
def machine():
    if os.geteuid() != 0:
        pytest.fail("the system tests need root")
    (package,) = (ROOT / "build/package").glob("*.deb")
    options = ["--register=no", "--keep-unit", "--private-network", "--volatile=overlay", "--console=passive"]
    with subprocess.Popen(
        ["systemd-nspawn", "--quiet", *options, "-D", base_image(package), "--boot"]
    ) as nspawn:
        try:
            booted = Machine(eventually(lambda: children_of(nspawn.pid, "systemd"))[0])
            eventually(lambda: booted.attempt("systemctl is-active multi-user.target").returncode == 0)
            booted.copy_in(package, "/root/shmtensor.deb")
            booted.run("dpkg -i /root/shmtensor.deb; useradd -m -G shmtensor member; useradd -m outsider")
            yield booted
        finally:
            nspawn.terminate()
