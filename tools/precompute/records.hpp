// Dataset lists: JSON Lines, or JSON that is a list or has one under "records" or "data".
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace shmt::precompute {

struct RecordFields {
  std::vector<std::string> names;
  bool may_be_lists = false;
};

struct Record {
  uint64_t line = 0;
  std::string error;                            // if not empty, why the record is of no use
  std::vector<std::vector<std::string>> paths;  // of each field; none where it is absent, null or ""
};

// Calls `visit` for each record until that returns false. Memory does not grow with the file. A bad record is
// visited with its error; a file that cannot be read as a list throws. `notes` gets what the user should
// know.
void read_records(const std::string& file, const RecordFields& fields, std::vector<std::string>& notes,
                  const std::function<bool(const Record&)>& visit);

}  // namespace shmt::precompute
