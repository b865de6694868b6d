import os
import subprocess


def ffmpeg(*args):
    """Runs the ffmpeg command and returns its standard output.

    What it writes there is a reference, which must come from the version that the build links. Files are
    made by the system's, which has every encoder.
    """
    program = os.environ.get("SHMTENSOR_REFERENCE_FFMPEG", "ffmpeg") if args[-1] == "-" else "ffmpeg"
    return subprocess.check_output([program, "-nostdin", "-v", "error", "-y", *map(str, args)])
