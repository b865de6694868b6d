"""A program that checks a whole wrapped processor under transformers 4. It takes a socket and a folder."""

import copy
import pickle
import sys
import warnings
from pathlib import Path

import tokenizers
import transformers
from PIL import Image

import shmtensor
from image.pictures import picture
from models.sweep import assert_identical, local_decodings
from shmtensor.transformers import FallbackWarning, wrap
from video.clips import make_clip

TEMPLATE = "{% for block in messages[0]['content'] %}<|{{ block['type'] }}_pad|>{% endfor %}"


def chat(processor, image, video):
    content = [{"type": "image", "image": image}, {"type": "video", "video": video}]
    keywords = {"tokenize": True, "return_dict": True, "return_tensors": "pt", "fps": 2}
    return processor.apply_chat_template([{"role": "user", "content": content}], **keywords)


def main(client, folder):
    assert transformers.__version__.startswith("4.")
    warnings.simplefilter("error", FallbackWarning)
    characters = tokenizers.Tokenizer(tokenizers.models.BPE({chr(code): code for code in range(128)}, []))
    marks = {"image_token": "<|image_pad|>", "video_token": "<|video_pad|>"}
    tokenizer = transformers.Qwen2TokenizerFast(tokenizer_object=characters, extra_special_tokens=marks)
    image, clip = folder / "a.jpg", make_clip(folder / "a.mp4")
    picture("RGB", 70, 90).save(image)
    for images in (transformers.Qwen2VLImageProcessor(), transformers.Qwen2VLImageProcessorFast()):
        processor = transformers.Qwen2_5_VLProcessor(
            images, tokenizer, transformers.Qwen2VLVideoProcessor(), chat_template=TEMPLATE
        )
        wrapped, reference = wrap(processor, client), chat(processor, Image.open(image), str(clip))
        with local_decodings() as decodings:
            for twin in (wrapped, copy.copy(wrapped), pickle.loads(pickle.dumps(wrapped))):
                assert_identical(chat(twin, str(image), str(clip)), reference)
                assert_identical(
                    chat(twin, {"path": None, "bytes": image.read_bytes()}, clip.read_bytes()), reference
                )
        assert not decodings and client.list("@video") and client.list("@image") and client.list("processed/")

    # No recipe has this filter.
    videos = transformers.LlavaOnevisionVideoProcessor(size={"height": 32, "width": 32}, resample=0)
    videos.save_pretrained(folder / "model")
    assert_identical(
        client.video(clip, folder / "model", output="tensors").torch(),
        dict(videos(str(clip), return_tensors="pt")),
    )


if __name__ == "__main__":
    main(shmtensor.Client(sys.argv[1]), Path(sys.argv[2]))
