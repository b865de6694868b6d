# The environment in which SGLang runs on a CPU, and its suite. Sourced by ./dev after servers.sh.

sglang_python=python3 # until need_sglang has an environment

# An installer (see setup.sh) for SGLang with its requirements, less the gigabytes of kernels for GPUs.
sglang_install() {
  local interpreter=$2 list=$4
  local for_gpus='cuda-|flashinfer|humming|nvidia-[cm][ua]|nvshmem|quack|sgl-|sglang-kernel|tilelang|torch_memory'
  local unused='build|datasets|kernels|modelscope|outlines|py-spy|tml-'
  uv_install --python "$interpreter" --no-deps "$(grep ^sglang== "$list")"
  {
    grep -v ^sglang== "$list"
    sed -n 's/^Requires-Dist: //p' "${interpreter%/bin/python}"/lib/*/site-packages/sglang-*/METADATA |
      grep -viE "extra ==|^($for_gpus|$unused)"
  } | uv_install --python "$interpreter" -r -
}

need_sglang() {
  need_environment sglang sglang_install sglang
  [ -n "$prebuilt" ] || sglang_python=$cache/sglang/bin/python
}

test_sglang() {
  build_release
  need_sglang
  local python=$sglang_python launcher=(with_loopback_only)
  pytest --dist loadfile --timeout 1200 tests/sglang # by file, because the tests of one share a server
}
