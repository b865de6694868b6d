# Builds the first release from git history, for tests/compat. Sourced by ./dev.

first_release=701a7e1

# Without optimisation, which only costs time here. The build is kept for the next run.
need_first_release() {
  local folder=$cache/release-$first_release
  export SHMTENSOR_FIRST_RELEASE=$folder
  [ -z "$prebuilt" ] && [ ! -e "$folder/built" ] || return 0
  git -C "$root" cat-file -e "$first_release^{commit}" 2>/dev/null || return 0 # the tests skip, and say why
  echo "dev: building release $first_release for the compatibility tests"
  rm -rf "$folder"
  mkdir -p "$folder"
  git -C "$root" archive "$first_release" | tar -x -C "$folder"
  cmake -S "$folder" -B "$folder/build" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
    -DSHMTENSOR_PYTHON=ON -DPython_EXECUTABLE="$python"
  ninja -C "$folder/build" -j "$(nproc)"
  touch "$folder/built"
}
