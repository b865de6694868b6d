shmt_add_suite(video SOURCES bitstream_test.cpp recipe_test.cpp sampling_test.cpp
  LIBRARIES shmt_features)
