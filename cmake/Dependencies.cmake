# Every library comes from the system. All that are missing are named at once, by Debian's packages.
set(missing "")

# need(PACKAGE_OF_DEBIAN NAME [VERSION]) finds a CMake package.
macro(need debian name)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    list(APPEND missing ${debian})
  endif()
endmacro()

# need_module(PACKAGES_OF_DEBIAN NAME MODULE...) makes the target PkgConfig::NAME.
macro(need_module debian name)
  if(PkgConfig_FOUND)
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${ARGN})
  endif()
  if(NOT ${name}_FOUND)
    list(APPEND missing ${debian})
  endif()
endmacro()

find_package(Threads REQUIRED)
need(libfmt-dev fmt)
need(nlohmann-json3-dev nlohmann_json)
find_path(BOOST_INCLUDE_DIR boost/interprocess/shared_memory_object.hpp)
if(NOT BOOST_INCLUDE_DIR)
  list(APPEND missing libboost-dev)
endif()
if(SHMTENSOR_PYTHON)
  need(python3-dev Python 3.10 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
endif()

if(NOT SHMTENSOR_CLIENT_ONLY)
  need(pkg-config PkgConfig)
  need(libcli11-dev CLI11)
  need(libgif-dev GIF 5)
  need(libspdlog-dev spdlog)
  need_module(libssl-dev Crypto libcrypto)
  need_module(libdeflate-dev Deflate libdeflate)
  need_module("libavformat-dev libavcodec-dev libswscale-dev libswresample-dev libavutil-dev"
    FFmpeg libavformat>=59.27 libavcodec>=59.37 libswscale>=6.7 libswresample>=4.7 libavutil>=57.28)
  if(PkgConfig_FOUND AND NOT FFmpeg_FOUND)
    message(WARNING "Found no FFmpeg of version 5.1 or later. Where the system's is older, put the pkgconfig folder "
      "of a newer one on PKG_CONFIG_PATH.")
  endif()
  need_module(libhwy-dev Highway libhwy)
  need_module(libjpeg-dev Jpeg libjpeg)
  need_module(libpng-dev Png libpng)
  need_module(libseccomp-dev Seccomp libseccomp)
  need_module(libsndfile1-dev Sndfile sndfile)
  need_module(libsoxr-dev Soxr soxr)
  need_module(libssl-dev Ssl libssl libcrypto)
  need_module(libsystemd-dev Systemd libsystemd)
  need_module(libtiff-dev Tiff libtiff-4)
  need_module(libwebp-dev Webp libwebp libwebpdemux)
  need_module(zlib1g-dev Zlib zlib)
  if(PkgConfig_FOUND)
    pkg_check_modules(Heif IMPORTED_TARGET libheif)  # without it, AVIF and HEIC are refused
    pkg_check_modules(Ucx IMPORTED_TARGET ucx>=1.13)  # without it, shm-gateway has only TLS
  endif()
endif()

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "Libraries are missing. The wheel needs none; to build from source on Debian or Ubuntu:\n"
    "  sudo apt-get install ${missing}")
endif()
