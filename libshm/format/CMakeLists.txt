add_library(shmt_format STATIC
  layout.cpp lease_scan.cpp meta.cpp names.cpp presets.cpp queue_layout.cpp record.cpp registry_view.cpp
  segment.cpp tensor_spec.cpp)
target_link_libraries(shmt_format PUBLIC shmt_base)
