"""A preset is a built-in name, else a model's folder, else a hub id; or a processor's settings."""

import os
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from . import _arguments
from ._deadline import Deadline
from ._errors import InvalidArgument, NotFound, Unavailable

Preset: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

_FILES = (
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
    "config.json",
)
_folders: dict[str, str] = {}  # by hub id


def resolve(preset: object, deadline: Deadline) -> object:
    """A name, a folder or settings. The library reads a folder."""
    if isinstance(preset, os.PathLike):
        return os.path.abspath(preset)
    if isinstance(preset, Mapping):
        return dict(preset)
    if isinstance(preset, str) and "/" in preset and not os.path.isdir(preset):
        return _folders.get(preset) or deadline.within(
            lambda: _download(preset), f"the hub did not give the settings of {reprlib.repr(preset)}"
        )
    return preset


def is_model(preset: object) -> bool:
    """As opposed to a built-in name."""
    return not isinstance(preset, str) or "/" in preset or os.path.isdir(preset)


def files_of(preset: object) -> dict[str, bytes]:
    """A model's files of settings, by name. Settings that are given as a dict stand for all of them."""
    resolved = resolve(preset, Deadline(None))
    if isinstance(resolved, dict):
        files = {
            "preprocessor_config.json": resolved,
            "config.json": {"model_type": resolved.get("model_type")},
        }
        return {name: _arguments.recipe_of(values).encode() for name, values in files.items()}
    paths = [Path(str(resolved), name) for name in _FILES]
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


def has_remote_code(preset: object) -> bool:
    return any(b'"auto_map"' in content for content in files_of(preset).values())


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
            # The folder's name is the revision, so the later files come from the same one as the first.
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
    return _folders.setdefault(model, str(folder))
