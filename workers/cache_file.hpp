// The file that trainers load: a dict for torch.load, or safetensors. It carries a record of what it was made
// from, where their readers do not look. docs/precompute.md lists the record's fields.
#pragma once

#include <string>

#include "workers/job.hpp"

namespace shmt {

// In safetensors the record is this item of the metadata. In a torch file it is the archive's comment.
inline constexpr const char* kRecordName = "shm_precompute";

// Returns the computation's metadata.
std::string write_cache_file(const FileJob& job, int source, int destination);

}  // namespace shmt
