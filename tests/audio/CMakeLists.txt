# The doctest suite for audio.
