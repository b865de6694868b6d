execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED NO_CMAKE_FIND_ROOT_PATH)

if(SKBUILD_SABI_COMPONENT)
  set(abi STABLE_ABI)
  set(runtime_suffix -abi3)
endif()
nanobind_add_module(_native ${abi} NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE
  native/arguments.cpp native/arrays.cpp native/client.cpp native/content.cpp native/look_up.cpp native/module.cpp
  native/queues.cpp native/sources.cpp native/spare_memory.cpp native/views.cpp native/waiting.cpp)
target_compile_options(nanobind-static${runtime_suffix} PRIVATE -w)
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(_native PRIVATE shmtensor shmt_base)
# Exports only the module's entry, so that a C++ runtime linked in here cannot clash with the process's own.
target_link_options(_native PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)

if(SKBUILD)
  set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")
  install(TARGETS _native DESTINATION .)
else()
  # The build folder's python/ is an importable package, laid out like the wheel.
  set(package ${CMAKE_CURRENT_BINARY_DIR}/shmtensor)
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(GLOB sources CONFIGURE_DEPENDS shmtensor/*.py shmtensor/*.pyi shmtensor/py.typed
    shmtensor/_qwen shmtensor/_serving shmtensor/omni shmtensor/qwen_omni_utils shmtensor/qwen_vl_utils
    shmtensor/sglang shmtensor/torch shmtensor/transformers shmtensor/vllm)
  foreach(source IN LISTS sources CMAKE_RUNTIME_OUTPUT_DIRECTORY)
    cmake_path(GET source FILENAME name)
    if(NOT IS_SYMLINK ${package}/${name})  # a running test may be importing it
      file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
    endif()
  endforeach()
endif()
