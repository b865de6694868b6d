#include "features/recipe/resampling.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "features/recipe/options.hpp"
#include "libshm/base/error.hpp"

namespace shmt {
namespace {

// The first two numbers of a version such as "12.2.0".
std::pair<int, int> release_of(const nlohmann::json& version) {
  const std::string written = version.is_string() ? version.get<std::string>() : "";
  const char* end = written.data() + written.size();
  std::pair release(0, 0);
  const char* dot = std::from_chars(written.data(), end, release.first).ptr;
  if (release.first < 1 || dot == end || *dot != '.' ||
      std::from_chars(dot + 1, end, release.second).ec != std::errc())
    fail(SHMT_INVALID_ARGUMENT, R"(option pillow_version must be a text such as "12.2.0")");
  return release;
}

}  // namespace

bool Resampling::starts_with_height(Size from, Size to) const {
  if (to.height >= from.height || to.width == from.width) return false;
  if (backend == Backend::kPillow) return from.height - to.height > 2 * (from.width - to.width);
  return backend == Backend::kPillowBefore13 && from.height > 100 * from.width;
}

std::string Resampling::canonical_text() const {
  return text("filter={}", static_cast<int>(filter)) +
         (is_pillow() ? text(" backend={}", static_cast<int>(backend)) : "");
}

Backend parse_backend(Options& options, bool is_pillow_by_default) {
  const std::optional<std::string> name = options.choice("backend", {"torchvision", "pil"});
  const nlohmann::json version = options.json("pillow_version");
  if (name ? name != "pil" : !is_pillow_by_default) {
    if (!version.is_null()) fail(SHMT_INVALID_ARGUMENT, R"(pillow_version is for backend="pil")");
    return Backend::kTorchvision;
  }
  if (version.is_null()) return Backend::kPillow;
  const std::pair release = release_of(version);
  if (release < std::pair(12, 2)) return Backend::kPillowBefore12Point2;
  return release.first < 13 ? Backend::kPillowBefore13 : Backend::kPillow;
}

std::optional<Resampling> resampling_of(const nlohmann::json& number, Backend backend) {
  constexpr std::array kByNumber{Filter::kNearest, Filter::kLanczos, Filter::kBilinear, Filter::kBicubic,
                                 Filter::kBox,     Filter::kHamming, Filter::kMks2013,  Filter::kMks2021};
  for (size_t i = 0; i < kByNumber.size(); ++i) {
    const Resampling resampling{kByNumber[i], backend};
    if (number == i && (resampling.is_pillow() || resampling.filter <= Filter::kLanczos)) return resampling;
  }
  return std::nullopt;
}

}  // namespace shmt
