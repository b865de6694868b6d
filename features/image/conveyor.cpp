// A side that has to wait sleeps until half of the slots are ready for it, because waking it takes time. So
// the other side wakes it only at that mark.
#include "features/image/conveyor.hpp"

#include <algorithm>
#include <system_error>
#include <utility>

namespace shmt::image {

Conveyor::Conveyor(int items, int slots, std::function<void(int)> make)
    : items_(items), slots_(slots), make_(std::move(make)) {
  try {
    thread_ = std::thread(&Conveyor::run, this);
  } catch (const std::system_error&) {
    // Then await() makes the items. A limit on threads is no fault of the file.
  }
}

Conveyor::~Conveyor() {
  {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void Conveyor::await(int item) {
  if (!thread_.joinable()) {
    while (!failure_ && made_ <= item) failure_ = attempt(made_++);
    return;
  }
  std::unique_lock lock(mutex_);
  in_use_ = item;
  if (made_ - in_use_ <= slots_ / 2) changed_.notify_all();
  if (made_ <= item)
    changed_.wait(lock, [&] { return failure_ || made_ >= std::min(item + slots_ / 2, items_); });
}

void Conveyor::throw_if_failed() {
  const std::lock_guard lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

std::exception_ptr Conveyor::attempt(int item) const {
  try {
    make_(item);
  } catch (...) {
    return std::current_exception();
  }
  return nullptr;
}

void Conveyor::run() {
  for (int item = 0; item < items_; ++item) {
    const std::exception_ptr failure = attempt(item);
    std::unique_lock lock(mutex_);
    failure_ = failure;
    made_ = item + 1;
    if (failure || made_ >= std::min(in_use_ + slots_ / 2, items_)) changed_.notify_all();
    if (failure) return;
    if (made_ - in_use_ == slots_)
      changed_.wait(lock, [&] { return is_stopped_ || made_ - in_use_ <= slots_ / 2; });
    if (is_stopped_) return;
  }
}

}  // namespace shmt::image
