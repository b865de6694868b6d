# The portable wheel, and its tests. Sourced by ./dev after setup.sh.
source "$root/scripts/wheel/libraries.sh"

need_conda_python() {
  [ -x "$wheel_cache/python$1/bin/python" ] || conda_create "$wheel_cache/python$1" "python=$1" pip
}

# plain_wheel PYTHON_VERSION OPTION...: one that still needs the prefix, in build/portable/PYTHON_VERSION.
plain_wheel() {
  local interpreter=$wheel_cache/python$1/bin/python folder=$root/build/portable/$1
  need_conda_python "$1"
  uv_install --python "$interpreter" nanobind scikit-build-core -c "$root/scripts/requirements-base.txt"
  rm -f "$folder"/*.whl
  with_toolchain "$interpreter" -m pip wheel -q "$root" --no-deps --no-build-isolation --wheel-dir "$folder" \
    -Cbuild-dir="$folder" -Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache "${@:2}"
}

# wheel [TARBALL...]
wheel() {
  need_packages build wheel
  need_python base wheel
  need_wheel_libraries "$@"
  # nanobind's stable ABI starts at Python 3.12, so the wheel has a second module, which only 3.11 loads.
  plain_wheel 3.12 -Cwheel.py-api=cp312 -Ccmake.define.SHMTENSOR_MEDIA_DRIVERS=ON
  SHMTENSOR_CLIENT_ONLY=ON plain_wheel 3.11
  PATH=$PATH:$prefix/bin "$python" "$root/scripts/wheel/finish.py" "$prefix" "$root/dist" \
    "$root"/build/portable/{3.12,3.11}/*.whl
}

# Installs it as build/portable/installed, laid out as a build folder, for the tests and the benchmark.
use_wheel() {
  local folder=$root/build/portable/installed
  rm -rf "$folder"
  "$python" -m pip install -q --no-deps --target "$folder/python" "$root"/dist/shmtensor-*.whl
  mkdir "$folder/bin"
  ln -s "$folder"/python/shmtensor/bin/* "$root"/build/portable/3.12/bin/{media-dump,video-work} "$folder/bin"
  export SHMTENSOR_BUILD=$folder PYTHONPATH=$folder/python
}

test_wheel() {
  local version
  need_packages test system
  wheel
  pack_kit
  pack_kit --no-worker
  use_wheel
  export SHMTENSOR_WHEEL_PYTHONS=
  for version in 3.11 3.12 3.15; do
    need_conda_python "$version"
    uv_install --python "$wheel_cache/python$version/bin/python" av numpy opencv-python-headless torch torchcodec
    SHMTENSOR_WHEEL_PYTHONS+=$wheel_cache/python$version/bin/python:
  done
  pytest tests/wheel
  # The suites hold our pixels against those of the ffmpeg command, which has to be of the same version.
  [ -x "$wheel_cache/ffmpeg/bin/ffmpeg" ] || conda_create "$wheel_cache/ffmpeg" 'ffmpeg=7.1.*=gpl*'
  SHMTENSOR_REFERENCE_FFMPEG=$wheel_cache/ffmpeg/bin/ffmpeg \
    pytest tests/{audio,image,video} tests/python/test_{containers,private_daemon}.py
  pytest tests/gateway/test_{fetching,strangers}.py
  test_servers
}
