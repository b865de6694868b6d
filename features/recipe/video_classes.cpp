#include "features/recipe/video_classes.hpp"

#include <array>

#include "features/recipe/class_defaults.hpp"

namespace shmt {
namespace {

using enum VideoRules;

#define SHMT_FRAMES(least, most) R"("min_frames": )" #least R"(, "max_frames": )" #most ","
#define SHMT_TWO_A_SECOND R"("do_sample_frames": true, "fps": 2,)"

// clang-format off
constexpr auto kVideoClasses = std::to_array<VideoClass>({
    {"Qwen2VL", "qwen2_vl qwen2_5_vl qwen2_5_omni qwen3_omni_moe exaone4_5 hyperclovax_vision_v2 llava_onevision1_5",
     kQwen2Processor, R"({"cap_pixels_per_frame": null, "max_video_tokens": 128000,)" SHMT_FRAMES(4, 768)
     SHMT_CLIP_LEVELS SHMT_OLDER_BOUNDS SHMT_PATCHES(14, 2) SHMT_AREA(100352, 602112), AreaRule::kQwen},
    {"Qwen3VL CohereCompass",
     "qwen3_vl qwen3_vl_moe qwen3_5 qwen3_5_moe qwen4 qwen4_moe cohere_compass cosmos3_omni dots3_note lfm3_vl",
     kQwen3Processor, R"({"cap_pixels_per_frame": null, "max_video_tokens": 768,)" SHMT_TWO_A_SECOND
     SHMT_FRAMES(4, 768) SHMT_PATCHES(16, 2) SHMT_AREA(131072, 786432), AreaRule::kGlm},
    {"Cosmos3Edge", "cosmos3_edge",
     kQwen3Processor, "{" SHMT_TWO_A_SECOND SHMT_FRAMES(4, 768) SHMT_PATCHES(16, 1) SHMT_AREA(4096, 25165824),
     AreaRule::kGlm, PatchOrder::kBlocksOfPixels},
    {"HYV4VL", "hy_v4_vl",
     kQwen3Processor, R"({"fps": 2, "max_image_size": {"longest_edge": 1048576},)" SHMT_FRAMES(2, 1024)
     SHMT_PATCHES(16, 1) SHMT_AREA(4096, 33554432), AreaRule::kHunyuan, PatchOrder::kRows},
    {"VideoLlama3", "video_llama_3",
     kQwen2Processor, R"({"use_token_compression": true,)" SHMT_FRAMES(4, 180) SHMT_OLDER_BOUNDS
     SHMT_PATCHES(14, 1) SHMT_AREA(100352, 602112), AreaRule::kQwenShared},
    {"Ernie4_5_VLMoe", "ernie4_5_vl_moe",
     kErnie, R"({"draw_on_frames": true, "do_sample_frames": true,)" SHMT_FRAMES(16, 180) SHMT_CLIP_LEVELS
     SHMT_PATCHES(14, 2) SHMT_AREA(234416, 937664), AreaRule::kQwen},
    {"Glm4v", "glm4v glm4v_moe",
     kGlm4v, R"({"max_duration": 300,)" SHMT_TWO_A_SECOND SHMT_CLIP_LEVELS SHMT_PATCHES(14, 2)
     SHMT_AREA(12544, 47040000), AreaRule::kGlm},
    {"Glm46V", "glm46v",
     kGlm46v, "{" SHMT_TWO_A_SECOND SHMT_CLIP_LEVELS SHMT_PATCHES(14, 2) SHMT_AREA(12544, 47040000), AreaRule::kGlm},
    {"Glmga", "glmga",
     kGlmga, R"({"patch_expand_factor": 1, "max_frames": 640,)" SHMT_TWO_A_SECOND SHMT_CLIP_LEVELS
     SHMT_PATCHES(14, 2) SHMT_AREA(12544, 87478720), AreaRule::kGlm},
    {"Glm5Next", "glm5_next",
     kGlm5, R"({"patch_expand_factor": 1, "max_frames": 2048, "max_duration": 0, "min_image_tokens": 16,
                "max_image_tokens": 240000,)" SHMT_TWO_A_SECOND SHMT_CLIP_LEVELS SHMT_PATCHES(14, 2) SHMT_AREA(1, 1),
     AreaRule::kGlm5},
    {"MiniMaxM3VL", "minimax_m3_vl",
     kPlain, R"({"fps": 1, "vision_segment_max_frames": 4, "min_pixels": 3136, "max_pixels": 602112,)"
     SHMT_CLIP_LEVELS SHMT_PATCHES(14, 2) SHMT_AREA(3136, 602112), AreaRule::kQwen},
    {"Ovis2_5", "ovis2_5",
     kPlain, R"({"resample": 2,)" SHMT_PATCHES(16, 1) SHMT_AREA(200704, 2408448), AreaRule::kOvis},

    {"InternVL", "internvl", kInternVl, R"({"initial_shift": true,)" SHMT_CLIP_LEVELS SHMT_MAY_CROP SHMT_SQUARE(384)},
    {"InstructBlipVideo", "instructblipvideo", kPlain, "{" SHMT_CLIP_LEVELS SHMT_MAY_CROP SHMT_SQUARE(384)},
    {"LlavaOnevision", "llava_onevision videoprism",
     kPlain, R"({"default_to_square": false,)" SHMT_CLIP_LEVELS SHMT_MAY_CROP SHMT_SQUARE(384)},
    {"LlavaNextVideo VideoLlava", "llava_next_video video_llava",
     kPlain, "{" SHMT_CLIP_LEVELS SHMT_CROP(224) SHMT_SHORTEST(224)},
    {"PerceptionLM", "perception_lm", kPlain, "{" SHMT_MAY_CROP SHMT_SQUARE(448)},
    {"Timesformer", "timesformer", kPlain, R"({"resample": 2,)" SHMT_IMAGENET_LEVELS SHMT_CROP(224) SHMT_SHORTEST(224)},
    {"VideoMAE", "videomae", kPlain, R"({"resample": 2,)" SHMT_CROP(224) SHMT_SHORTEST(224)},
    {"Videomt", "videomt", kPlain, R"({"resample": 2,)" SHMT_IMAGENET_LEVELS SHMT_MAY_CROP SHMT_SQUARE(640)},
    {"VJEPA2", "vjepa2", kPlain, R"({"resample": 2,)" SHMT_IMAGENET_LEVELS SHMT_CROP(256) SHMT_SHORTEST(292)},
});
// clang-format on

#undef SHMT_FRAMES
#undef SHMT_TWO_A_SECOND

}  // namespace

std::span<const VideoClass> video_classes() { return kVideoClasses; }

}  // namespace shmt
