# Environments in which vLLM, speculators and Triton run on a CPU. Sourced by ./dev after setup.sh.
# Each has its own, because they pin versions of torch, transformers and NumPy that exclude each other.

vllm_python=$cache/vllm/bin/python
triton_python=$cache/triton/bin/python
[ -z "$prebuilt" ] || vllm_python=python3 triton_python=python3

# install_into NAME ARGUMENT...
install_into() {
  "$python" -m uv pip install -q --system-certs --no-cache --python "$cache/$1/bin/python" "${@:2}"
}

install_triton() { install_into triton -r "$1"; }

# With its requirements, less the gigabytes of kernels for GPUs.
install_vllm() {
  local for_gpus='PyNvVideo|flashinfer|apache-tvm|tilelang|nvidia|nvtx|fastsafetensors|instanttensor|quack|tokenspeed|humming'
  install_into vllm --no-deps "$(grep ^vllm== "$1")"
  {
    grep -v ^vllm== "$1"
    sed -n 's/^Requires-Dist: //p' "$cache"/vllm/lib/*/site-packages/vllm-*/METADATA | grep -viE "extra ==|^($for_gpus)"
  } | install_into vllm -r -
}

need_servers() {
  local name list
  export SHMTENSOR_TRITON_PYTHON=${SHMTENSOR_TRITON_PYTHON:-$triton_python}
  [ -z "$prebuilt" ] || return 0
  for name in vllm triton; do
    list=$root/scripts/requirements-$name.txt
    if ! cmp -s "$list" "$cache/$name/installed"; then
      echo "dev: installing the Python packages of ${list#"$root/"}"
      python3 -m venv --clear --without-pip "$cache/$name"
      "install_$name" "$list"
      cp "$list" "$cache/$name/installed"
    fi
  done
}

# with_loopback_only COMMAND...: the servers open ports, and must reach nothing.
with_loopback_only() {
  unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
}
