# The doctest suite for video.
