#pragma once

#include <string>
#include <string_view>

namespace shmt::precompute {

// As Python's os.path.abspath, whose result names the cache files: symbolic links are not followed.
std::string absolute_path(std::string_view path);

std::string_view base_name(std::string_view path);

std::string lower_case(std::string_view ascii);

// Creates the folder and its parents if need be.
void make_folder(const std::string& path);

// A power cut can leave a file with its name and without its content.
bool result_exists(const std::string& path);

}  // namespace shmt::precompute
