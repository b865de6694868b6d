add_library(shmt_audio STATIC audio.cpp)
target_link_libraries(shmt_audio PUBLIC shmt_recipe)
