// Runs one computation with no daemon, on a chosen SIMD target, for tests written in Python.
//   media-dump --targets                       the targets of this CPU, one a line
//   media-dump KIND RECIPE FILE TARGET CORES   a line of JSON, then the tensors' bytes; TARGET may be "best"
#include <fcntl.h>
#include <hwy/targets.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "features/compute.hpp"
#include "features/layout/finished_result.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/unique_fd.hpp"
#include "tests/support/heap_output.hpp"

namespace {

void choose_target(const std::string& name) {
  if (name == "best") return;
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    if (name == hwy::TargetName(target)) return hwy::SetSupportedTargetsForTest(target);
  }
  shmt::fail(SHMT_UNSUPPORTED, "no SIMD target {}", name);
}

void dump(const std::vector<std::string>& args) {
  choose_target(args.at(3));
  const shmt::UniqueFd file(open(args.at(2).c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) shmt::fail_errno("cannot open {}", args.at(2));
  shmt::HeapOutput output(std::stoi(args.at(4)));
  shmt::MediaFile media{file.get()};
  const shmt::Recipe recipe = shmt::parse_recipe(args.at(0), args.at(1));
  const std::string meta = shmt::compute(media, recipe, output);
  const shmt::FinishedResult result(recipe, output.specs);
  std::vector<const std::byte*> handed(output.buffers.size());
  std::ranges::transform(output.buffers, handed.begin(), [](const auto& buffer) { return buffer.get(); });

  auto tensors = nlohmann::json::array();
  for (const auto& spec : result.tensors()) {
    tensors.push_back({{"name", spec.name},
                       {"dtype", shmt::dtype_name(spec.dtype)},
                       {"shape", spec.shape},
                       {"nbytes", spec.nbytes()}});
  }
  std::cout << nlohmann::json{{"meta", nlohmann::json::parse(meta)}, {"tensors", tensors}} << '\n';
  shmt::HeapOutput finished;
  const std::vector<std::byte*> buffers = finished.allocate(result.tensors());
  for (size_t i = 0; i < buffers.size(); ++i) {
    result.write_whole(i, handed, buffers[i]);
    std::cout.write(reinterpret_cast<const char*>(buffers[i]),
                    static_cast<std::streamsize>(result.tensors()[i].nbytes()));
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args == std::vector<std::string>{"--targets"}) {
    for (const auto target : hwy::SupportedAndGeneratedTargets())
      std::cout << hwy::TargetName(target) << '\n';
    return 0;
  }
  try {
    dump(args);
  } catch (const shmt::Error& error) {
    std::cout << nlohmann::json{{"status", static_cast<int>(error.status())}, {"error", error.what()}}
              << '\n';
  }
}
