# Installs what ./dev needs. Sourced by it; sets $python.

prebuilt=${SHMTENSOR_PREBUILT:-}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/shmtensor
venv=$cache/venv
python=$venv/bin/python
[ -z "$prebuilt" ] || python=python3
unset PYTHONDONTWRITEBYTECODE # modules are compiled at their first import, and most of them never

declare -A packages=(
  [build]="build-essential ccache cmake ninja-build pkg-config libboost-dev libfmt-dev libspdlog-dev
    nlohmann-json3-dev libcli11-dev libsystemd-dev libssl-dev zlib1g-dev libpng-dev libhwy-dev libsndfile1-dev
    libsoxr-dev libavformat-dev libavcodec-dev libswscale-dev libswresample-dev libavutil-dev libseccomp-dev
    libjpeg-dev libwebp-dev libdeflate-dev libtiff-dev libgif-dev libheif-dev libucx-dev python3-dev python3-venv"
  [test]="doctest-dev espeak-ng ffmpeg git iproute2 libheif-examples libtiff-tools spin strace unzip"
  [lint]="clang-format clang-tidy"
  [fuzz]="clang libclang-rt-dev"
  [package]="dpkg-dev file"
  [wheel]="binutils bzip2 debian-archive-keyring xz-utils"
  [system]="debootstrap systemd-container"
  [bench]="iceoryx libiceoryx-posh-dev linux-perf time ucx-utils"
)

# need_packages GROUP...
need_packages() {
  [ -z "$prebuilt" ] || return 0
  local group name missing=() sudo=()
  if ! command -v apt-get >/dev/null; then
    echo "dev: this is not Debian or Ubuntu; scripts/setup.sh lists what has to be installed" >&2
    return
  fi
  for group in "$@"; do
    for name in ${packages[$group]}; do
      [ "$(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null)" = installed ] || missing+=("$name")
    done
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "dev: installing the missing packages: ${missing[*]}"
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# need_python GROUP..., each of which is a file scripts/requirements-GROUP.txt
need_python() {
  [ -z "$prebuilt" ] || return 0
  local group list
  "$python" -m pip --version >/dev/null 2>&1 || python3 -m venv --clear "$venv"
  for group in "$@"; do
    list=$root/scripts/requirements-$group.txt
    if ! cmp -s "$list" "$venv/$group.installed"; then
      echo "dev: installing the Python packages of ${list#"$root/"}"
      "$python" -m pip install -q --no-compile -r "$list"
      cp "$list" "$venv/$group.installed"
    fi
  done
}
