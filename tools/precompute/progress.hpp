#pragma once

#include <cstdint>
#include <string>

namespace shmt::precompute {

// On standard error: a bar on a terminal, and otherwise a plain line now and then.
class Progress {
 public:
  // `prefix` starts each line, so that the shards in one log can be told apart. A step that ends within
  // `quiet_ns` shows nothing.
  Progress(std::string prefix, uint64_t total, uint64_t quiet_ns);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // Cheap unless it is time to draw.
  void update(uint64_t done);
  void print(const std::string& line);

 private:
  void erase_bar();

  std::string prefix_;
  uint64_t total_;
  uint64_t start_ns_;
  uint64_t next_ns_;
  bool on_terminal_;
  bool bar_shown_ = false;
};

}  // namespace shmt::precompute
