#include "features/recipe/image_classes.hpp"

#include <array>

#include "features/recipe/class_defaults.hpp"

namespace shmt {
namespace {

using enum ImageReader;

// clang-format off
constexpr auto kImageClasses = std::to_array<ImageClass>({
    {"Qwen2VL Qwen2_5_VL CohereCompass",
     "qwen2_vl qwen2_5_vl qwen2_5_omni qwen3_vl qwen3_vl_moe qwen3_omni_moe qwen3_5 qwen3_5_moe qwen4 qwen4_moe "
     "cohere_compass colqwen2 cosmos3_omni dots3_note exaone4_5 hyperclovax_vision_v2 lfm3_vl llava_onevision1_5",
     kArea, "{" SHMT_CLIP_LEVELS SHMT_OLDER_BOUNDS SHMT_PATCHES(14, 2) SHMT_AREA(3136, 1003520)},
    {"MiniMaxM3VL", "minimax_m3_vl",
     kArea, "{" SHMT_CLIP_LEVELS SHMT_OLDER_BOUNDS SHMT_PATCHES(14, 2) SHMT_AREA(3136, 451584)},
    {"Ernie4_5_VLMoe Ernie4_5_VL_Moe", "ernie4_5_vl_moe",
     kArea, "{" SHMT_CLIP_LEVELS SHMT_PATCHES(14, 1) SHMT_AREA(3136, 4842768)},
    {"VideoLlama3", "video_llama_3",
     kArea, "{" SHMT_OLDER_BOUNDS SHMT_PATCHES(14, 1)
            R"("merge_size": 1, "size": {"shortest_edge": 3136, "longest_edge": 1003520}})"},
    {"HunYuanVL HYV4VL", "hunyuan_vl hy_v4_vl",
     kArea, "{" SHMT_CLIP_LEVELS SHMT_OLDER_BOUNDS SHMT_PATCHES(16, 1) SHMT_AREA(262144, 4194304),
     AreaRule::kQwen, PatchOrder::kRows},
    {"PaddleOCRVL", "paddleocr_vl",
     kArea, "{" SHMT_CLIP_LEVELS SHMT_OLDER_BOUNDS SHMT_PATCHES(14, 1) SHMT_AREA(147456, 2359296),
     AreaRule::kPaddle, PatchOrder::kRowsOfSquares},
    {"Glm4v Glm46V", "glm4v glm4v_moe glm46v",
     kArea, "{" SHMT_CLIP_LEVELS SHMT_PATCHES(14, 2) SHMT_AREA(12544, 11760000), AreaRule::kGlm},
    {"Glmga", "glmga",
     kArea, R"({"patch_expand_factor": 1,)" SHMT_CLIP_LEVELS SHMT_PATCHES(14, 2) SHMT_AREA(12544, 11760000),
     AreaRule::kGlm},
    {"Glm5Next", "glm5_next",
     kArea, R"({"patch_expand_factor": 1, "min_image_tokens": 16, "max_image_tokens": 8000,)"
            SHMT_CLIP_LEVELS SHMT_PATCHES(14, 2) SHMT_AREA(1, 1), AreaRule::kGlm5},
    {"GlmImage", "glm_image",
     kArea, "{" SHMT_CLIP_LEVELS SHMT_OLDER_BOUNDS SHMT_PATCHES(14, 2) SHMT_AREA(3136, 1003520), AreaRule::kGlmImage},
    {"Cosmos3Edge", "cosmos3_edge",
     kArea, "{" SHMT_PATCHES(16, 1) SHMT_AREA(65536, 16777216), AreaRule::kGlm, PatchOrder::kBlocksOfPixels},
    {"Ovis2_5", "ovis2_5",
     kArea, R"({"resample": 2,)" SHMT_PATCHES(16, 1) SHMT_AREA(200704, 2408448), AreaRule::kOvis},

    {"CLIP Bit Llava ChineseCLIP",
     "clip aimv2 altclip florence2 git groupvit kosmos-2 metaclip_2 mlcd vipllava xclip bit dinov2 focalnet hiera "
     "pixio llava chinese_clip",
     kFixed, "{" SHMT_CLIP_LEVELS SHMT_CROP(224) SHMT_SHORTEST(224)},
    {"Siglip", "siglip paligemma colpali gemma3n",
     kFixed, R"({"default_to_square": false,)" SHMT_MAY_CROP SHMT_SQUARE(224)},
    {"ViT", "vit vit_mae vit_msn swin swinv2 ijepa trocr clipseg dinat mgp-str swiftformer",
     kFixed, R"({"resample": 2,)" SHMT_MAY_CROP SHMT_SQUARE(224)},
    {"Blip", "blip blip-2 instructblip", kFixed, "{" SHMT_CLIP_LEVELS SHMT_MAY_CROP SHMT_SQUARE(384)},
    {"DeiT", "deit", kFixed, "{" SHMT_CROP(224) SHMT_SQUARE(256)},
    {"Beit", "beit data2vec-vision",
     kFixed, R"({"do_reduce_labels": false, "do_center_crop": false, "crop_size": 224,)" SHMT_SQUARE(224)},
    {"Chameleon", "chameleon",
     kFixed, R"({"resample": 1, "rescale_factor": 0.0078, "image_mean": 1, "image_std": 1,)"
             SHMT_CROP(512) SHMT_SHORTEST(512)},
    {"LayoutLMv3", "layoutlmv3 udop", kFixed, R"({"apply_ocr": true, "resample": 2,)" SHMT_SQUARE(224)},
    {"MobileNetV1 MobileNetV2", "mobilenet_v1 mobilenet_v2",
     kFixed, R"({"do_reduce_labels": false, "resample": 2,)" SHMT_CROP(224) SHMT_SHORTEST(256)},
    {"OwlViT", "owlvit", kFixed, R"({"do_center_crop": false, "crop_size": 768,)" SHMT_CLIP_LEVELS SHMT_SQUARE(768)},
    {"PPChart2Table", "pp_chart2table", kFixed, "{" SHMT_CLIP_LEVELS SHMT_MAY_CROP SHMT_SQUARE(1024)},
    {"Pvt", "pvt pvt_v2", kFixed, "{" SHMT_IMAGENET_LEVELS SHMT_MAY_CROP SHMT_SQUARE(224)},
    {"Segformer", "segformer upernet",
     kFixed, R"({"do_reduce_labels": false, "resample": 2,)" SHMT_IMAGENET_LEVELS SHMT_SQUARE(512)},
    {"Tipsv2 Tipsv2Dpt", "tipsv2 tipsv2_dpt",
     kFixed, R"({"do_normalize": false, "image_mean": null, "image_std": null, "resample": 2,)"
             SHMT_MAY_CROP SHMT_SQUARE(448)},
    {"Gemma3", "gemma3 shieldgemma2 t5gemma2", kFixed, R"({"resample": 2,)" SHMT_SQUARE(224)},
    {"ConvNext", "convnext convnextv2 cvt regnet resnet", kConvNext, R"({"crop_pct": 0.875,)" SHMT_SHORTEST(384)},
    {"Levit", "levit", kLevit, "{" SHMT_IMAGENET_LEVELS SHMT_CROP(224) SHMT_SHORTEST(224)},
    {"PoolFormer", "poolformer",
     kPoolFormer, R"({"crop_pct": 0.9,)" SHMT_IMAGENET_LEVELS SHMT_CROP(224) SHMT_SHORTEST(224)},

    {"Idefics3 SmolVLM", "idefics3 smolvlm",
     kCovering, R"({"resample": 1, "do_image_splitting": true, "do_pad": true,
                    "max_image_size": {"longest_edge": 364}, "size": {"longest_edge": 1456}})"},
    {"UltraVBert", "ultravbert",
     kCovering, R"({"resample": 1, "do_image_splitting": true, "do_pad": true, "max_image_tiles": 27,
                    "max_image_size": {"longest_edge": 512}, "size": {"longest_edge": 3072}})"},
    {"GotOcr2", "got_ocr2 internvl aya_vision qianfan_ocr",
     kFitted, R"({"crop_to_patches": false, "min_patches": 1, "max_patches": 12,)" SHMT_CLIP_LEVELS SHMT_SQUARE(384)},
    {"Cohere2Vision", "cohere2_vision",
     kFitted, R"({"crop_to_patches": true, "min_patches": 1, "max_patches": 12,)" SHMT_CLIP_LEVELS SHMT_SQUARE(512)},
});
// clang-format on

}  // namespace

std::span<const ImageClass> image_classes() { return kImageClasses; }

}  // namespace shmt
