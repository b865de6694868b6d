# The kit for a GPU machine that has none of our libraries. Sourced by ./dev after the wheel's build.sh.

# Only the worker needs most of the wheel's libraries, and the kit has no use for the gateway's.
drop_the_worker() {
  local package=$1/shmtensor library needed
  rm "$package"/bin/{shmtensor-worker,shm-gateway,shm-precompute}
  needed=$(ldd "$package"/bin/* "$package"/lib/*.so "$package"/*.so)
  for library in "$1"/shmtensor.libs/*; do
    grep -qF "$(basename "$library")" <<<"$needed" || rm "$library"
  done
}

# compile_for_kit OUTPUT ARGUMENT...
compile_for_kit() {
  with_toolchain sh -c 'ccache $CXX -std=c++20 -O0 -s $LDFLAGS -o "$@"' sh "$@" \
    -I "$root" -I "$root/include" -idirafter /usr/include
}

# pack_kit [--no-worker], from the wheel in dist. It is laid out as the project is, with a build folder.
pack_kit() {
  local kit=$root/build/kit/shmtensor-kit archive=$root/dist/shmtensor-kit${1:+-no-worker}.tar.gz
  local build=$kit/build/release
  rm -rf "$kit"
  mkdir -p "$build"/{bin,stand-in} "$kit"/{bench,tests}
  "$python" -m pip install -q --no-deps --no-compile --target "$build/python" "$root"/dist/shmtensor-*.whl
  rm -r "${build:?}/python/bin" # its commands name this machine's Python
  "$python" -m pip install -q --no-compile --target "$build/python" pytest pytest-timeout \
    -c "$root/scripts/requirements-base.txt"
  [ -z "${1:-}" ] || drop_the_worker "$build/python"
  ln -sr "$build"/python/shmtensor/bin/* "$build/bin"
  compile_for_kit "$build/stand-in/libcuda.so.1" -shared -fPIC "$root"/tests/cuda/stand_in*.cpp
  compile_for_kit "$build/bin/cuda-client-test" "$root"/tests/{cuda/client_test,support/doctest_main}.cpp \
    -L "$build/python/shmtensor/lib" -lshmtensor -ldl -pthread
  "$prefix/bin/patchelf" --remove-rpath "$build/stand-in/libcuda.so.1"
  "$prefix/bin/patchelf" --force-rpath --set-rpath '$ORIGIN/../python/shmtensor/lib' "$build/bin/cuda-client-test"
  (cd "$root" && cp --parents pyproject.toml tests/conftest.py tests/{cuda,omni,support}/*.py \
    bench/{gpu,measure,report}.py tests/cuda/declarations.cpp libshm/cuda/driver_api.hpp "$kit")
  install "$root/scripts/kit/run_kit.py" "$kit/run"
  (cd "$root" && cp --parents tests/sglang/{,without_gpu/*/}*.py tests/servers/tiny_models.py "$kit")
  tar -C "$kit/.." --owner=0 --group=0 -c shmtensor-kit | gzip -9 >"$archive"
  echo "$archive: $(($(stat -c %s "$archive") >> 20)) MiB"
}

kit() {
  case "$*" in "" | --no-worker) ;; *) usage >&2 && exit 2 ;; esac
  need_packages test
  wheel
  pack_kit "$@"
}
