// Pieces of JSON that the defaults of many of transformers' classes share. They are macros so that string
// literals can be joined to them.
#pragma once

#define SHMT_CLIP_LEVELS \
  R"("image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711],)"
#define SHMT_IMAGENET_LEVELS R"("image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225],)"
#define SHMT_MAY_CROP R"("do_center_crop": null, "crop_size": null,)"
#define SHMT_CROP(side) R"("do_center_crop": true, "crop_size": )" #side ","
#define SHMT_OLDER_BOUNDS R"("min_pixels": null, "max_pixels": null,)"
#define SHMT_PATCHES(side, frames) R"("patch_size": )" #side R"(, "temporal_patch_size": )" #frames ","
// Each class's defaults end with one of these.
#define SHMT_SQUARE(side) R"("size": [)" #side "," #side "]}"
#define SHMT_SHORTEST(side) R"("default_to_square": false, "size": {"shortest_edge": )" #side "}}"
#define SHMT_AREA(least, most) \
  R"("merge_size": 2, "size": {"shortest_edge": )" #least R"(, "longest_edge": )" #most "}}"
