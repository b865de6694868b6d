import subprocess


def ffmpeg(*args):
    """Runs the ffmpeg command and returns its standard output."""
    return subprocess.check_output(["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, args)])
