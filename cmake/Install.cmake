# What `cmake --install`, the wheel and the .deb hold.
include(CMakePackageConfigHelpers)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/shmtensor)
install(TARGETS shmtensor EXPORT shmtensor)
install(EXPORT shmtensor NAMESPACE shmtensor:: FILE shmtensorConfig.cmake DESTINATION ${config_folder})
write_basic_package_version_file(shmtensorConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/shmtensorConfigVersion.cmake DESTINATION ${config_folder})
install(DIRECTORY include/shmtensor TYPE INCLUDE)

# Relative, so that an installation can be moved.
file(RELATIVE_PATH include_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
configure_file(cmake/shmtensor.pc.in shmtensor.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/shmtensor.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(SHMTENSOR_CLIENT_ONLY)
  return()
endif()

# All in one folder: the daemon and shm-precompute look for the worker beside themselves.
set(programs shmtensord shmtensor-worker shm-gateway shm-get shm-ls shm-precompute shm-put shm-rm)
set_target_properties(${programs} PROPERTIES INSTALL_RPATH "$ORIGIN/${lib_from_bin}" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${programs})

if(SKBUILD)
  return()
endif()

add_subdirectory(systemd)
install(DIRECTORY docs TYPE DOC)
install(FILES CHANGELOG.md TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The shmtensor maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "tensors and media features in shared memory")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "A daemon that owns shared memory for tensors and computes audio, image and
video features into it, with its client library, headers and tools.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "systemd | systemd-standalone-sysusers | systemd-sysusers")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libheif-plugin-libde265)  # where libheif has its codecs as plug-ins
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA cmake/deb/*)
include(CPack)
