#include "tools/precompute/launcher.hpp"

#include <charconv>
#include <cstdlib>

#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt::precompute {
namespace {

constexpr int kMaxShards = 100000;

std::optional<int> environment_number(const char* name) {
  const char* found = std::getenv(name);
  if (found == nullptr || *found == '\0') return std::nullopt;
  const std::string_view digits = found;
  int value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error != std::errc() || end != digits.end())
    fail(SHMT_INVALID_ARGUMENT, "{} is {}, not a number", name, quote(digits));
  return value;
}

}  // namespace

// torchrun goes first, because under Slurm it is each task that starts several ranks.
Shard resolve_shard(std::optional<int> index, std::optional<int> count) {
  if (count == 1 && !index) return {};
  // An sbatch script has the tasks' variables too, but is one process until it calls srun.
  const bool batch_script = std::getenv("SLURM_JOB_ID") != nullptr && std::getenv("SLURM_STEP_ID") == nullptr;
  const bool from_torch =
      std::getenv("WORLD_SIZE") != nullptr || std::getenv("SLURM_NTASKS") == nullptr || batch_script;
  if (!count) count = environment_number(from_torch ? "WORLD_SIZE" : "SLURM_NTASKS");
  if (!index) index = environment_number(from_torch ? "RANK" : "SLURM_PROCID");
  if (!index && from_torch) index = environment_number("LOCAL_RANK");
  const Shard shard{index.value_or(0), count.value_or(1)};
  if (shard.index < 0 || shard.index >= shard.count || shard.count > kMaxShards) {
    fail(SHMT_INVALID_ARGUMENT,
         "there is no shard {} of {}: shards count from 0, and there are at most {} (see --shard-index "
         "and --num-shards, RANK and WORLD_SIZE, or SLURM_PROCID and SLURM_NTASKS)",
         shard.index, shard.count, kMaxShards);
  }
  return shard;
}

bool under_torchrun() { return std::getenv("TORCHELASTIC_RUN_ID") != nullptr; }

}  // namespace shmt::precompute
