"""A preset is a built-in name, else a model's folder, else a hub id; or a processor's settings."""

import functools
import os
import reprlib
from collections.abc import Mapping
from typing import Any, TypeAlias

from ._errors import InvalidArgument, NotFound, Unavailable

Preset: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

_FILES = (
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
    "config.json",
)


def resolve(preset: Preset) -> object:
    """A name, a folder or settings. The library reads a folder."""
    if isinstance(preset, os.PathLike):
        return os.path.abspath(preset)
    if isinstance(preset, Mapping):
        return dict(preset)
    if isinstance(preset, str) and "/" in preset and not os.path.isdir(preset):
        return _download(preset)
    return preset


@functools.cache
def _download(model: str) -> str:
    """Gives the folder in the hub's cache that then has the model's settings."""
    name = reprlib.repr(model) if len(model) > 200 else repr(model)
    try:
        import huggingface_hub as hub
        from huggingface_hub import errors
    except ImportError:
        raise InvalidArgument(
            f"the preset {name} is no folder; for a model on the hub, install huggingface_hub"
        ) from None
    folder = None
    for file in _FILES:
        try:
            # All of one revision, which names the folder.
            folder = os.path.dirname(
                hub.hf_hub_download(model, file, revision=folder and os.path.basename(folder))
            )
        except errors.HFValidationError:
            raise InvalidArgument(f"the preset {name} is neither a folder nor a hub id") from None
        except errors.RepositoryNotFoundError as error:
            raise NotFound(
                f"the preset {name} is no folder, and the hub has no such model for you"
            ) from error
        except errors.EntryNotFoundError:
            continue
        except OSError as error:
            raise Unavailable(f"cannot get the settings of {name} from the hub") from error
    if folder is None:
        raise NotFound(f"the preset {name} is no folder, and neither the hub nor its cache gave its settings")
    return str(folder)
