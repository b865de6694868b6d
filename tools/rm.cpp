// shm-rm: removes objects.
#include <algorithm>
#include <shmtensor/client.hpp>

#include "tools/common/tool.hpp"

int main(int argc, char** argv) {
  using namespace shmt;
  std::vector<std::string> keys, prefixes;
  bool force = false;
  Tool tool("shm-rm", "Removes objects. Their memory is freed when their last reader lets go.",
            "Examples:\n  shm-rm req/42 req/43\n  shm-rm --prefix @      (every cached feature)");
  tool.option("keys", "", keys, "The objects to remove");
  tool.option("--prefix", "TEXT", prefixes, "All whose keys start with this");
  tool.flag("-f,--force", force, "A key that does not exist is no error");
  return tool.run(argc, argv, [&] {
    if (keys.empty() && prefixes.empty()) throw UsageError("give keys, or --prefix");
    // An unset variable in a script looks just the same.
    if (!force && std::ranges::count(prefixes, "") > 0)
      throw UsageError("an empty --prefix removes all; add --force");
    const shmtensor::Client client(tool.socket());
    const auto remove = [&](const std::string& key, bool may_be_missing) {
      try {
        client.remove(key);
      } catch (const shmtensor::Error& error) {
        if (error.status() == SHMT_UNAVAILABLE) throw;
        if (error.status() != SHMT_NOT_FOUND || !may_be_missing) tool.report(error.status(), error.what());
      }
    };
    for (const std::string& key : keys) remove(key, force);
    for (const std::string& prefix : prefixes) {
      for (const std::string& key : client.list(prefix)) remove(key, true);
    }
  });
}
