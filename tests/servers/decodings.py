"""Notices each file that Pillow decodes, in this process or in a server."""

import contextlib
import os
from unittest import mock

from PIL import ImageFile

VARIABLE = "PILLOW_DECODINGS_FILE"


@contextlib.contextmanager
def counted():
    """Gives a list, which gets the format of each."""
    formats = []
    with _telling(formats.append):
        yield formats


def _telling(tell):
    prepare = ImageFile.ImageFile.load_prepare

    def told(image):
        tell(image.format)
        return prepare(image)

    return mock.patch.object(ImageFile.ImageFile, "load_prepare", told)


def register():
    """A plug-in of vLLM's, which writes a line for each to the file that the variable names."""

    def write(format):
        with open(os.environ[VARIABLE], "a") as file:
            print(format, file=file)

    if VARIABLE in os.environ:
        _telling(write).start()
