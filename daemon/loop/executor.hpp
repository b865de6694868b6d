#pragma once

#include <exception>
#include <functional>

namespace shmt {

// Runs work that may block somewhere other than the event loop.
class Executor {
 public:
  using Work = std::function<void()>;
  // Gets what the work threw, or nothing.
  using Done = std::function<void(const std::exception_ptr&)>;

  virtual ~Executor() = default;
  // `done`, if there is one, runs later on the event loop; never inside this call.
  virtual void post(Work work, Done done) = 0;
};

}  // namespace shmt
