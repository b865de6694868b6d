#include "tools/precompute/paths.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt::precompute {

// std::filesystem's lexically_normal keeps a trailing slash and drops a leading double one; Python does not.
std::string absolute_path(std::string_view path) {
  if (!path.starts_with('/')) {
    static const std::string folder = (std::filesystem::current_path() / "").string();
    return absolute_path(folder + std::string(path));
  }
  const size_t root = path.starts_with("//") && !path.starts_with("///") ? 2 : 1;
  std::string result(root, '/');
  result.reserve(path.size());
  for (size_t begin = 0, end = 0; begin < path.size(); begin = end + 1) {
    end = std::min(path.find('/', begin), path.size());
    const std::string_view part = path.substr(begin, end - begin);
    if (part == "..") {
      result.resize(std::max(result.rfind('/'), root));
    } else if (!part.empty() && part != ".") {
      if (result.size() > root) result += '/';
      result += part;
    }
  }
  return result;
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string lower_case(std::string_view ascii) {
  std::string result(ascii);
  for (char& letter : result) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return result;
}

void make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) throw_system_error(error.value(), text("cannot create the folder {}", quote(path)));
}

std::vector<std::string> files_starting_with(const std::string& folder, std::string_view prefix) {
  std::vector<std::string> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (base_name(entry->path().native()).starts_with(prefix)) paths.push_back(entry->path());
  }
  return paths;
}

UniqueFd open_to_read(const std::string& path) {
  return UniqueFd(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
}

bool result_exists(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0;
}

}  // namespace shmt::precompute
