// The programs here print lines of a name and then its samples, which run.py reads.
#pragma once

#include <chrono>
#include <iostream>
#include <span>
#include <string>

namespace shmt {

double seconds_of(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline void print_samples(const std::string& name, std::span<const double> samples) {
  std::cout << name;
  for (const double sample : samples) std::cout << ' ' << sample;
  std::cout << std::endl;
}

}  // namespace shmt
