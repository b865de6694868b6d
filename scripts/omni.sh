# The environment in which vllm-omni's connectors run on a CPU, and their suite. Sourced by ./dev after servers.sh.

omni_python=$cache/omni/bin/python
[ -z "$prebuilt" ] || omni_python=python3

# An installer (see setup.sh).
omni_install() {
  local interpreter=$2 list=$4 rest=$cache/omni/requirements.txt
  grep -v ^vllm-omni== "$list" >"$rest"
  vllm_install --python "$interpreter" -r "$rest"
  uv_install --python "$interpreter" --no-deps "$(grep ^vllm-omni== "$list")"
}

need_omni() { need_environment omni omni_install omni; }

test_omni() {
  build_release
  need_omni
  local python=$omni_python launcher=(with_loopback_only)
  pytest --dist loadfile --timeout 900 tests/omni # by file, because the tests of one share their stages
}
