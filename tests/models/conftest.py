import ctypes
from unittest import mock

# decord would make its own zlib global, and torchcodec could then read no PNG.
with mock.patch("ctypes.RTLD_GLOBAL", ctypes.RTLD_LOCAL):
    import decord  # noqa: F401
