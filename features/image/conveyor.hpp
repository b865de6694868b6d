// A thread that makes numbered items in order, a few ahead of their use. Item i has slot i % slots of the
// caller's.
#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace shmt::image {

class Conveyor {
 public:
  Conveyor(int items, int slots, std::function<void(int item)> make);
  Conveyor(const Conveyor&) = delete;
  Conveyor& operator=(const Conveyor&) = delete;
  ~Conveyor();

  // Waits until the item is made, or until the making has failed. The slots of earlier items are then reused.
  void await(int item);
  void throw_if_failed();

 private:
  std::exception_ptr attempt(int item) const;
  void run();

  const int items_;
  const int slots_;
  const std::function<void(int)> make_;
  std::mutex mutex_;
  std::condition_variable changed_;
  int made_ = 0;
  int in_use_ = 0;
  bool is_stopped_ = false;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace shmt::image
