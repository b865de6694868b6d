"""Media on the network, which the daemon never fetches."""

import io

from ..transformers._fallback import NotReproduced

_MOST_BYTES = 1 << 30
_SILENCE_SECONDS = 60


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.startswith(("http://", "https://"))


def download_image(url: str) -> bytes:
    """By requests, whose errors callers catch, and whose proxies and certificates they have set."""
    import requests

    with requests.get(url) as response:
        response.raise_for_status()
        return bytes(response.content)


def download_for_daemon(url: str) -> bytes:
    """A video or a sound. If this fails, FFmpeg gets the URL, and reads it as a stream or gives its error."""
    import requests

    content = io.BytesIO()
    try:
        with requests.get(url, stream=True, timeout=_SILENCE_SECONDS) as response:
            response.raise_for_status()
            stated = response.headers.get("Content-Length", "")
            if not stated.isdecimal() or int(stated) > _MOST_BYTES:
                raise NotReproduced("a URL's content has no stated length, or is over 1 GiB")
            for block in response.iter_content(1 << 20):
                content.write(block)
                if content.tell() > _MOST_BYTES:
                    raise NotReproduced("a URL's content unpacks to over 1 GiB")
    except requests.RequestException:
        raise NotReproduced("a download has failed") from None
    return content.getvalue()
