# The service and the per-tenant template come from the same files, so that they are hardened alike.
function(add_units unit account title settings)
  foreach(type service socket)
    configure_file(unit.${type}.in ${unit}.${type} @ONLY)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${unit}.${type} DESTINATION lib/systemd/system)
  endforeach()
  string(REPLACE shmtensor shmtensor-gateway gateway ${unit}.service)
  string(REPLACE @ @%i daemon ${unit})
  configure_file(gateway.service.in ${gateway} @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${gateway} DESTINATION lib/systemd/system)
endfunction()

add_units(shmtensor shmtensor "shmtensor" default)
add_units(shmtensor@ shmtensor-%i "shmtensor for %i" %i)
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME shmtensor.conf)

# Under the prefix where that is its place, so that `cmake --install --prefix` moves it too.
set(settings_folder ${CMAKE_INSTALL_FULL_SYSCONFDIR})
if(settings_folder STREQUAL "${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_SYSCONFDIR}")
  set(settings_folder ${CMAKE_INSTALL_SYSCONFDIR})
endif()
install(FILES default.conf DESTINATION ${settings_folder}/shmtensor)
