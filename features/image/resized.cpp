// The preset "resized".
#include <algorithm>

#include "features/compute.hpp"
#include "features/image/metadata.hpp"
#include "features/image/read_resized.hpp"
#include "features/pixels/exact_resizer.hpp"
#include "features/pixels/frames.hpp"
#include "features/pixels/sizing.hpp"
#include "libshm/base/system.hpp"

namespace shmt {
namespace {

using Step = ResizedRecipe::Step;

Window checked_crop(const Step& step, Size input) {
  const Window crop = step.crop.value_or(Window{0, 0, input});
  if (crop.top + crop.size.height > input.height || crop.left + crop.size.width > input.width) {
    fail(SHMT_INVALID_ARGUMENT, "the crop [{}, {}, {}, {}] reaches outside its input, of size [{}, {}]",
         crop.top, crop.left, crop.size.height, crop.size.width, input.height, input.width);
  }
  return crop;
}

Picture resize_again(const Picture& input, const Step& step) {
  const Window crop = checked_crop(step, input.size());
  ExactResizer resizer(crop.size, step.size, step.resampling);
  check_interim_pixels(resizer.interim_pixels());
  return resizer.resize(input.view().from(crop.top, crop.left));
}

}  // namespace

std::string compute(const MediaFile& file, const ResizedRecipe& recipe, Output& output) {
  const std::vector<Step>& steps = recipe.steps;
  image::ImageFile source(file.fd, 0, file_size(file.fd), recipe.background);
  source.decoder().cores = output.cores();
  std::vector<TensorSpec> tensors;
  tensors.reserve(steps.size());
  for (const Step& step : steps)
    tensors.push_back({std::to_string(tensors.size()), SHMT_UINT8, {step.size.height, step.size.width, 3}});
  const std::vector<std::byte*> buffers = output.allocate(tensors);

  const Size whole = recipe.is_upright ? source.about().upright() : source.about().size;

  // What no later step reads goes straight into its tensor.
  std::vector<image::Resize> of_source;
  for (int i = 0; i < std::ssize(steps); ++i) {
    if (steps[i].input) continue;
    const bool is_input = std::ranges::any_of(steps, [&](const Step& later) { return later.input == i; });
    of_source.push_back({.to = steps[i].size,
                         .resampling = steps[i].resampling,
                         .crop = checked_crop(steps[i], whole),
                         .packed = is_input ? nullptr : buffers[i]});
  }
  std::vector<Picture> read = image::read_resized(source, of_source, recipe.is_upright);
  source.judge_loss(file.damaged);

  std::vector<Picture> pictures;
  pictures.reserve(steps.size());
  auto next_read = read.begin();
  for (const Step& step : steps) {
    Picture picture = step.input ? resize_again(pictures[*step.input], step) : std::move(*next_read++);
    write_frame(picture.view(), picture.size(), true, buffers[pictures.size()]);
    pictures.push_back(std::move(picture));
  }
  return image::metadata_of(source.about(), {}, recipe.background);
}

}  // namespace shmt
