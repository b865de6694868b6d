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
    libjpeg-dev libwebp-dev libdeflate-dev libtiff-dev libgif-dev libheif-dev libavif-dev libjxl-dev
    libopenjp2-7-dev libucx-dev python3-dev python3-venv"
  [test]="bindfs doctest-dev espeak-ng ffmpeg git iproute2 libavif-bin libheif-examples libjxl-tools
    libopenjp2-tools libtiff-tools openssl spin squashfs-tools strace unzip"
  [lint]="clang-format clang-tidy"
  [fuzz]="clang libclang-rt-dev"
  [package]="dpkg-dev file"
  [wheel]="binutils bzip2 debian-archive-keyring xz-utils"
  [system]="debootstrap systemd-container"
  [bench]="iceoryx libiceoryx-posh-dev linux-perf openssl time ucx-utils"
)

# exclusively LOCK_FILE COMMAND...: several ./dev may run at once, and take turns at what they share.
exclusively() {
  mkdir -p "$(dirname "$1")"
  {
    flock 9
    "${@:2}" 9>&-
  } 9>"$1"
}

install_packages() {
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

# need_packages GROUP...
need_packages() { [ -n "$prebuilt" ] || exclusively "$cache/packages.lock" install_packages "$@"; }

# The installers, which each take --python PATH and then pip's arguments. The environments share uv's cache by
# hard links.
pip_install() { "$2" -m pip install -q --no-compile "${@:3}"; }
uv_install() { "$venv/bin/uv" pip install -q --system-certs --cache-dir "$cache/uv" "$@"; }

install_requirements() {
  local folder=$cache/$1 installer=$2 group list options=()
  [ "$installer" = pip_install ] || options=(--without-pip)
  # Also anew if its Python has gone, or its first installation was cut short.
  if [ ! -x "$folder/bin/python" ] || ! compgen -G "$folder/*.installed" >/dev/null; then
    python3 -m venv --clear "${options[@]}" "$folder"
  fi
  for group in "${@:3}"; do
    list=$root/scripts/requirements-$group.txt
    if ! cmp -s "$list" "$folder/$group.installed"; then
      echo "dev: installing the Python packages of ${list#"$root/"}"
      "$installer" --python "$folder/bin/python" -r "$list"
      cp "$list" "$folder/$group.installed"
    fi
  done
}

# need_environment NAME INSTALLER GROUP..., where each group is a file scripts/requirements-GROUP.txt
need_environment() { [ -n "$prebuilt" ] || exclusively "$cache/$1.lock" install_requirements "$@"; }

# need_python GROUP...: in the environment that builds, lints and has uv.
need_python() { need_environment venv pip_install "$@"; }

# use_models [GROUP...] points $python at the reference libraries. They have an environment of their own, so
# that the other tests run without them, and can run while they are being installed.
use_models() {
  need_environment models uv_install base models "$@"
  [ -z "$prebuilt" ] || return 0
  python=$cache/models/bin/python
  export SHMTENSOR_TRANSFORMERS_4=$cache/transformers-4
  exclusively "$cache/models.lock" install_transformers_4
}

# A folder to put before that environment's packages, so that the older release needs no PyTorch of its own.
install_transformers_4() {
  local folder=$SHMTENSOR_TRANSFORMERS_4 list=$root/scripts/requirements-transformers-4.txt
  ! cmp -s "$list" "$folder/installed" || return 0
  echo "dev: installing the Python packages of ${list#"$root/"}"
  rm -rf "$folder"
  uv_install --python "$python" --target "$folder" --no-deps -r "$list"
  cp "$list" "$folder/installed"
}
