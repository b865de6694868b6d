# The compiler and the libraries that the wheel is built with, in one prefix. Sourced by build.sh.

wheel_cache=$cache/wheel
prefix=$wheel_cache/prefix
source_release=trixie

# conda_create FOLDER PACKAGE...
conda_create() {
  command -v micromamba >/dev/null || { echo "dev: the wheel needs micromamba on PATH" >&2 && exit 1; }
  micromamba create -y -q --root-prefix "$wheel_cache/mamba" -p "$1" --override-channels -c conda-forge "${@:2}"
}

# with_toolchain COMMAND...: nothing of the host's is found, but for its tools.
with_toolchain() {
  env CC="$prefix/bin/x86_64-conda-linux-gnu-gcc" CXX="$prefix/bin/x86_64-conda-linux-gnu-g++" \
    CFLAGS="-isystem $prefix/include" CXXFLAGS="-isystem $prefix/include" \
    LDFLAGS="-L$prefix/lib -Wl,-rpath-link,$prefix/lib -Wl,--as-needed -static-libstdc++ -static-libgcc" \
    PKG_CONFIG_LIBDIR="$prefix/lib/pkgconfig" CMAKE_TOOLCHAIN_FILE="$root/scripts/wheel/toolchain.cmake" \
    CMAKE_GENERATOR=Ninja SHMTENSOR_PREFIX="$prefix" "$@"
}

# take_tarballs FILE...: each must be one that sources.txt names.
take_tarballs() {
  local file hash name
  for file in "$@"; do
    hash=$(sha256sum <"$file" | cut -d' ' -f1)
    name=$(awk -v hash="$hash" '$3 == hash { print $1 }' "$root/scripts/wheel/sources.txt")
    [ -n "$name" ] || { echo "dev: $file has the SHA-256 $hash, which is not in scripts/wheel/sources.txt" >&2 && exit 1; }
    rm -rf "$wheel_cache/tarballs/$name"
    install -D -m 644 -t "$wheel_cache/tarballs/$name" "$file"
  done
}

# download NAME: from the machine's own mirror, by a private list. apt checks Debian's signature and hashes.
download() {
  local state=$wheel_cache/apt mirror
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=/nonexistent
    -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state" -o APT::Sandbox::User="$(id -un)")
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  [ -n "$mirror" ] || { echo "dev: apt knows no Debian mirror here; give the path of $1's tarball" >&2 && exit 1; }
  rm -rf "$state/download"
  mkdir -p "$state/lists/partial" "$state/download"
  echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $source_release main" >"$state/sources.list"
  "${apt[@]}" update
  (cd "$state/download" && "${apt[@]}" source --download-only --tar-only "$1")
  rm -f "$state"/download/*.asc
  install -D -m 644 -t "$wheel_cache/tarballs/$1" "$state"/download/*.orig.tar.*
}

build_ffmpeg() {
  PATH=$prefix/bin:$PATH with_toolchain sh -c './configure --cc="$CC" "$@"' sh --prefix="$prefix" \
    --enable-shared --disable-static --disable-debug --disable-doc --disable-autodetect --disable-programs \
    --disable-network --disable-avdevice --disable-avfilter --disable-encoders --disable-muxers \
    --disable-protocols --enable-pthreads --enable-libdav1d --enable-zlib | grep -x 'License: LGPL version 2.1 or later'
  PATH=$prefix/bin:$PATH make -s -j "$(nproc)" install
}

configure_with_cmake() {
  with_toolchain cmake -B built -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$prefix" \
    -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_POLICY_VERSION_MINIMUM=3.5 "$@"
}

build_with_cmake() {
  configure_with_cmake "$@"
  ninja -C built install
}

build_fmtlib() { build_with_cmake -DFMT_DOC=OFF -DFMT_TEST=OFF; }
build_highway() { build_with_cmake -DHWY_ENABLE_{CONTRIB,EXAMPLES,TESTS}=OFF; }
build_libavif() { build_with_cmake -DAVIF_CODEC_DAV1D=SYSTEM -DAVIF_LIBYUV=SYSTEM; }
build_libsoxr() { build_with_cmake -D{BUILD_TESTS,WITH_LSR_BINDINGS,WITH_OPENMP}=OFF; }
build_openjpeg2() { build_with_cmake -DBUILD_{CODEC,STATIC_LIBS}=OFF; }
build_spdlog() { build_with_cmake -DSPDLOG_BUILD_EXAMPLE=OFF -DSPDLOG_FMT_EXTERNAL=ON; }
build_tiff() { build_with_cmake -Dtiff-{contrib,docs,tests,tools}=OFF -D{cxx,jbig,lerc}=OFF; }

# Only its decoder, which it cannot install by itself. That needs no LCMS2, although CMake looks for one.
build_jpeg-xl() {
  configure_with_cmake -DBUILD_{SHARED_LIBS,TESTING}=OFF -DJPEGXL_FORCE_SYSTEM_{BROTLI,HWY}=ON \
    -DJPEGXL_ENABLE_{BENCHMARK,BOXES,DOXYGEN,EXAMPLES,JNI,JPEGLI,MANPAGES,OPENEXR,SJPEG,SKCMS,TOOLS,TRANSCODE_JPEG}=OFF \
    -DLCMS2_{LIBRARY,INCLUDE_DIR}="$prefix/include" -DLCMS2_VERSION=2.12 -DLCMS_VERSION=2120
  ninja -C built -j "$(nproc)" jxl_dec
  cp built/lib/libjxl_dec.a "$prefix/lib"
  cp -r {.,built}/lib/include/jxl "$prefix/include"
  describe_library libjxl "$(sed -n 's/^Version: //p' built/lib/libjxl.pc)" "-ljxl_dec -lhwy"
}

# libavif converts colours with it, as Pillow's does.
build_libyuv() {
  configure_with_cmake -DCMAKE_DISABLE_FIND_PACKAGE_JPEG=ON
  ninja -C built -j "$(nproc)" yuv
  cp built/libyuv.a "$prefix/lib"
  cp -r include/* "$prefix/include"
}

# describe_library NAME VERSION LINKER_OPTIONS, for pkg-config.
describe_library() {
  printf '%s\n' "Name: $1" "Description:" "Version: $2" "Libs: -L$prefix/lib $3" >"$prefix/lib/pkgconfig/$1.pc"
}

# conda-forge has the library without its headers.
add_systemd_headers() {
  cp -r /usr/include/systemd "$prefix/include"
  ln -sf libsystemd.so.0 "$prefix/lib/libsystemd.so"
  describe_library libsystemd 0 -lsystemd
}

# need_wheel_libraries [TARBALL...]. The prefix is kept for as long as what describes it stays the same.
need_wheel_libraries() {
  local name folder described
  take_tarballs "$@"
  described=$(cd "$root/scripts/wheel" && cat conda-packages.txt sources.txt libraries.sh toolchain.cmake | sha256sum)
  if [ "$(cat "$prefix/described" 2>/dev/null)" != "$described" ]; then
    rm -rf "$prefix"
    conda_create "$prefix" $(grep -v '^#' "$root/scripts/wheel/conda-packages.txt")
    add_systemd_headers
    echo "$described" >"$prefix/described"
  fi
  for name in $(awk '!/^#/ { print $1 }' "$root/scripts/wheel/sources.txt"); do
    folder=$prefix/sources/$name
    [ -d "$wheel_cache/tarballs/$name" ] || download "$name"
    (cd "$wheel_cache/tarballs/$name" && sha256sum -- *) >"$wheel_cache/origin"
    cmp -s "$wheel_cache/origin" "$folder/origin" && continue
    echo "dev: building $name for the wheel; its log is $folder.log"
    rm -rf "$folder"
    mkdir -p "$folder"
    tar -xf "$wheel_cache/tarballs/$name"/* -C "$folder" --strip-components=1 --no-same-owner
    (cd "$folder"; "build_$name") &>"$folder.log"
    mv "$wheel_cache/origin" "$folder/origin"
  done
}
