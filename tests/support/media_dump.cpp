// Runs one computation with no daemon, on a chosen SIMD target, for tests written in Python.
//   media-dump --targets                       the targets of this CPU, one a line
//   media-dump KIND RECIPE FILE TARGET CORES   a line of JSON, then the tensors' bytes; TARGET may be "best"
#include <fcntl.h>
#include <hwy/targets.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "features/compute.hpp"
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
  const std::string meta = shmt::compute(media, shmt::parse_recipe(args.at(0), args.at(1)), output);

  auto tensors = nlohmann::json::array();
  for (const auto& spec : output.specs) {
    tensors.push_back({{"name", spec.name},
                       {"dtype", shmt::dtype_name(spec.dtype)},
                       {"shape", spec.shape},
                       {"nbytes", spec.nbytes()}});
  }
  std::cout << nlohmann::json{{"meta", nlohmann::json::parse(meta)}, {"tensors", tensors}} << '\n';
  for (size_t i = 0; i < output.specs.size(); ++i) {
    std::cout.write(reinterpret_cast<const char*>(output.buffers[i].get()),
                    static_cast<std::streamsize>(output.specs[i].nbytes()));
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
