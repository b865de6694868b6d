#include "features/probe/tokens.hpp"

#include <array>

namespace shmt::probe {
namespace {

constexpr int kMaxSetting = 1 << 20;

// The processors that have a setting for the tokens of a tile.
struct CountedProcessor {
  const char* names;
  const char* model_types;
  const char* setting;
  int if_absent;  // 0 if there is no default
};

constexpr auto kCountedProcessors = std::to_array<CountedProcessor>({
    {"Gemma3 Gemma3n ShieldGemma2", "gemma3 gemma3n shieldgemma2 t5gemma2", "image_seq_length", 256},
    {"InternVL QianfanOCR", "internvl qianfan_ocr", "image_seq_length", 256},
    {"PaliGemma ColPali Florence2", "paligemma colpali florence2", "image_seq_length", 0},
    {"Chameleon", "chameleon", "image_seq_length", 1024},
    {"Idefics3 SmolVLM", "idefics3 smolvlm modernvbert ultravbert", "image_seq_len", 169},
    {"ColModernVBert", "colmodernvbert", "image_seq_len", 64},
    {"GotOcr2", "got_ocr2", "num_image_tokens", 256},
    {"Blip2 InstructBlip", "blip-2 instructblip", "num_query_tokens", 0},
});

// `names` lack "Processor".
bool has_processor(const ModelSettings& settings, std::string_view names, std::string_view model_types) {
  const std::string name = settings.text_of("processor_class");
  if (name.empty()) return ModelSettings::has_word(model_types, settings.text_of("model_type"));
  return ModelSettings::has_word(names, name.substr(0, name.rfind("Processor")));
}

// For the classes that only one processor uses, whose settings may name no more than that part.
bool is_of_model(const ModelSettings& settings, const char* name, const char* model_type) {
  return has_processor(settings, name, model_type) ||
         settings.text_of("image_processor_type").starts_with(name) ||
         settings.text_of("video_processor_type").starts_with(name);
}

int64_t setting_or(const ModelSettings& settings, const char* name, int if_absent, int least = 1) {
  return settings.has(name) ? settings.integer(name, least, kMaxSetting) : if_absent;
}

// 0 if it is not determined.
int64_t tokens_of_a_tile(const ModelSettings& settings, Size tile) {
  for (const CountedProcessor& row : kCountedProcessors) {
    if (has_processor(settings, row.names, row.model_types))
      return setting_or(settings, row.setting, row.if_absent);
  }
  if (has_processor(settings, "Llava", "llava vipllava") && settings.has("patch_size")) {
    const int64_t side = setting_or(settings, "patch_size", 1);
    return tile.height / side * (tile.width / side) +
           setting_or(settings, "num_additional_image_tokens", 0, 0) -
           (settings.equals("vision_feature_select_strategy", "default") ? 1 : 0);
  }
  int64_t across = 0;
  if (has_processor(settings, "AyaVision", "aya_vision")) {
    across = setting_or(settings, "img_size", 364) /
             (setting_or(settings, "patch_size", 28) * setting_or(settings, "downsample_factor", 1));
  } else if (is_of_model(settings, "Cohere2Vision", "cohere2_vision")) {
    across = setting_or(settings, "patch_size", 16);
  }
  return across * across;
}

}  // namespace

std::optional<int64_t> tokens_of_patches(const ModelSettings& settings, const PatchFormat& format, Size size,
                                         int64_t groups_of_frames) {
  if (size.height % format.block() != 0 || size.width % format.block() != 0) return std::nullopt;
  const int64_t rows = size.height / format.block(), columns = size.width / format.block();
  // Hunyuan's models end each row with a token.
  if (is_of_model(settings, "HunYuanVL", "hunyuan_vl")) {
    const int64_t merged = setting_or(settings, "spatial_patch_size", 1);
    return rows / merged * (columns / merged + 1) + (settings.equals("cat_extra_token", false) ? 0 : 2);
  }
  return groups_of_frames * rows * (columns + (is_of_model(settings, "HYV4VL", "hy_v4_vl") ? 1 : 0));
}

std::optional<int64_t> tokens_of_tiles(const ModelSettings& settings, Size tile, int64_t tiles) {
  const int64_t each = tokens_of_a_tile(settings, tile);
  return each > 0 ? std::optional(each * tiles) : std::nullopt;
}

}  // namespace shmt::probe
