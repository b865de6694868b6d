add_library(shmt_video STATIC video.cpp)
target_link_libraries(shmt_video PUBLIC shmt_recipe)
