#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "libshm/base/unique_fd.hpp"

namespace shmt::precompute {

// As Python's os.path.abspath, whose result names the cache files: symbolic links are not followed.
std::string absolute_path(std::string_view path);

std::string_view base_name(std::string_view path);

std::string lower_case(std::string_view ascii);

// Creates the folder and its parents if need be.
void make_folder(const std::string& path);

// Their paths. None if the folder cannot be listed.
std::vector<std::string> files_starting_with(const std::string& folder, std::string_view prefix);

// It does not wait for a pipe's writer. Sets errno if it fails.
UniqueFd open_to_read(const std::string& path);

// A power cut can leave a file with its name and without its content.
bool result_exists(const std::string& path);

}  // namespace shmt::precompute
