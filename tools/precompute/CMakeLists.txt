add_executable(shm-precompute
  audio_plan.cpp command_line.cpp fill_disk.cpp folder_plan.cpp launcher.cpp main.cpp manifest.cpp
  paths.cpp progress.cpp publish.cpp recipe.cpp records.cpp report.cpp tally.cpp warning_journal.cpp write_files.cpp)
target_link_libraries(shm-precompute PRIVATE
  shmtensor shmt_digest shmt_disk shmt_workers CLI11::CLI11)
add_dependencies(shm-precompute shmtensor-worker)
shmt_optimise(shm-precompute LIGHTLY)
