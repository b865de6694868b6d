shmt_add_suite(audio SOURCES audio_test.cpp LIBRARIES shmt_features)
