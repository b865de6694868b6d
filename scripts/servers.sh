# Environments in which vLLM, speculators and Triton run on a CPU. Sourced by ./dev after setup.sh.
# Each has its own, because they pin versions of torch, transformers and NumPy that exclude each other.

triton_python=$cache/triton/bin/python
vllm_python=python3 # until need_servers has an environment
[ -z "$prebuilt" ] || triton_python=python3

# An installer (see setup.sh) for vLLM with its requirements, less the gigabytes of kernels for GPUs.
vllm_install() {
  local interpreter=$2 list=$4
  local for_gpus='PyNvVideo|flashinfer|apache-tvm|tilelang|nvidia|nvtx|fastsafetensors|instanttensor|quack|tokenspeed|humming'
  uv_install --python "$interpreter" --no-deps "$(grep ^vllm== "$list")"
  {
    grep -v ^vllm== "$list"
    sed -n 's/^Requires-Dist: //p' "${interpreter%/bin/python}"/lib/*/site-packages/vllm-*/METADATA |
      grep -viE "extra ==|^($for_gpus)"
  } | uv_install --python "$interpreter" -r -
}

# need_servers [vllm | vllm-oldest] points $vllm_python at that release.
need_servers() {
  local release=${1:-vllm}
  export SHMTENSOR_TRITON_PYTHON=${SHMTENSOR_TRITON_PYTHON:-$triton_python}
  need_environment "$release" vllm_install "$release"
  need_environment triton uv_install triton
  [ -z "$prebuilt" ] || return 0
  vllm_python=$cache/$release/bin/python
  HF_HUB_DISABLE_PROGRESS_BARS=1 exclusively "$cache/hub.lock" "$vllm_python" "$root/tests/servers/hub_models.py"
}

# with_loopback_only COMMAND...: the servers open ports, and must reach nothing.
with_loopback_only() {
  unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
}
