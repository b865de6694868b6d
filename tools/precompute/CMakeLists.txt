add_executable(shm-precompute
  audio_plan.cpp check_files.cpp checklist.cpp command_line.cpp fill_disk.cpp folder_plan.cpp folder_walk.cpp
  launcher.cpp main.cpp manifest.cpp paths.cpp progress.cpp publish.cpp recipe.cpp records.cpp report.cpp
  stored_result.cpp tally.cpp write_files.cpp)
target_link_libraries(shm-precompute PRIVATE
  shmtensor shmt_digest shmt_disk shmt_safetensors shmt_torch_file shmt_workers CLI11::CLI11 PkgConfig::Deflate)
add_dependencies(shm-precompute shmtensor-worker)
shmt_optimise(shm-precompute LIGHTLY)
