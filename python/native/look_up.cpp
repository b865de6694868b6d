#include "python/native/look_up.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>
#include <vector>

#include "python/native/waiting.hpp"

namespace shmtensor::python {
namespace {

constexpr int64_t kTableLevels = 256;

// The strides are in elements.
struct Walk {
  int64_t count, target, source, table;
};

// With kStep, the stride in the source is known to the compiler.
template <class T, int kStep>
void look_up_rows(Walk rows, Walk row, T* __restrict target, const uint8_t* source, const T* table) {
  for (int64_t y = 0; y < rows.count;
       ++y, target += rows.target, source += rows.source, table += rows.table) {
    if constexpr (kStep == 0) {
      std::fill_n(target, row.count, table[*source]);
    } else {
#pragma GCC unroll 8
      for (int64_t x = 0; x < row.count; ++x) target[x] = table[source[x * kStep]];
    }
  }
}

template <class T>
void look_up_pixels(Walk pixels, Walk channels, T* __restrict target, const uint8_t* source, const T* table) {
  for (int64_t x = 0; x < pixels.count; ++x, target += pixels.target, source += pixels.source) {
    target[0] = table[source[0]];
    target[1] = table[channels.table + source[channels.source]];
    target[2] = table[2 * channels.table + source[2 * channels.source]];
  }
}

template <class T>
void look_up_plane(Walk rows, Walk row, T* target, const uint8_t* source, const T* table) {
  if (row.target == 1 && row.count == 3 && rows.table == 0)
    return look_up_pixels(rows, row, target, source, table);
  if (row.target == 1 && row.table == 0) {
    if (row.source == 0) return look_up_rows<T, 0>(rows, row, target, source, table);
    if (row.source == 1) return look_up_rows<T, 1>(rows, row, target, source, table);
    if (row.source == 3) return look_up_rows<T, 3>(rows, row, target, source, table);
  }
  for (int64_t y = 0; y < rows.count; ++y, target += rows.target, source += rows.source, table += rows.table)
    for (int64_t x = 0; x < row.count; ++x)
      target[x * row.target] = table[x * row.table + source[x * row.source]];
}

template <class T>
void look_up_all(std::span<const Walk> walks, T* target, const uint8_t* source, const T* table) {
  if (walks.size() == 2) return look_up_plane(walks[0], walks[1], target, source, table);
  const Walk outer = walks[0];
  // As a still image is repeated for the frames of a patch.
  const bool repeats_plane = outer.source == 0 && outer.table == 0 && walks.size() == 3 &&
                             walks[2].target == 1 && walks[1].target == walks[2].count;
  for (int64_t i = 0; i < outer.count; ++i) {
    if (i > 0 && repeats_plane)
      std::memcpy(target + i * outer.target, target, walks[1].count * walks[2].count * sizeof(T));
    else
      look_up_all(walks.subspan(1), target + i * outer.target, source + i * outer.source,
                  table + i * outer.table);
  }
}

// Joins the axes that continue each other. At least two are left.
std::vector<Walk> joined_walks(const std::vector<std::array<int64_t, 4>>& axes) {
  std::vector<Walk> walks;
  for (const auto& [count, target, source, row] : axes) {
    Walk walk{count, target, source, row * kTableLevels};
    if (!walks.empty() && walks.back().target == count * target && walks.back().source == count * source &&
        walks.back().table == count * walk.table) {
      walk.count *= walks.back().count;
      walks.pop_back();
    }
    walks.push_back(walk);
  }
  while (walks.size() < 2) walks.insert(walks.begin(), {1, 0, 0, 0});
  return walks;
}

// An address, the number of elements there, and the one to start at.
using Elements = std::array<int64_t, 3>;

template <class T>
T* first_within(const Elements& elements, std::span<const Walk> walks, int64_t Walk::*stride,
                int64_t reach = 1) {
  const auto [address, count, start] = elements;
  for (const Walk& walk : walks) {
    if (walk.count < 1 || walk.*stride < 0) throw std::out_of_range("an axis is empty or runs backwards");
    reach += (walk.count - 1) * walk.*stride;
  }
  if (start < 0 || start + reach > count) throw std::out_of_range("the axes leave their memory");
  return reinterpret_cast<T*>(address) + start;
}

template <class T>
void look_up_as(std::span<const Walk> walks, const Elements& target, const Elements& source,
                const Elements& table) {
  T* const first_target = first_within<T>(target, walks, &Walk::target);
  const uint8_t* const first_source = first_within<uint8_t>(source, walks, &Walk::source);
  const T* const first_row = first_within<T>(table, walks, &Walk::table, kTableLevels);
  size_t bytes = sizeof(T);
  for (const Walk& walk : walks) bytes *= walk.count;
  without_gil_if(bytes > kSmallCopy, [&] { look_up_all(walks, first_target, first_source, first_row); });
}

void look_up(const std::vector<std::array<int64_t, 4>>& axes, int item_size, const Elements& target,
             const Elements& source, const Elements& table) {
  const std::vector<Walk> walks = joined_walks(axes);
  if (item_size == 1) return look_up_as<uint8_t>(walks, target, source, table);
  if (item_size == 2) return look_up_as<uint16_t>(walks, target, source, table);
  if (item_size == 4) return look_up_as<uint32_t>(walks, target, source, table);
  if (item_size == 8) return look_up_as<uint64_t>(walks, target, source, table);
  throw std::invalid_argument("an element has 1, 2, 4 or 8 bytes");
}

}  // namespace

void bind_look_up(nanobind::module_& module) { module.def("look_up", look_up); }

}  // namespace shmtensor::python
