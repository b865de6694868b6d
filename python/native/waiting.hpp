// Calls that may wait: they let other threads run, and stop on Ctrl-C or when their coroutine is cancelled.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <type_traits>

namespace shmtensor::python {

namespace nb = nanobind;

struct Cancellation {
  std::atomic<bool> requested = false;

  // Calls `function`; this thread's waits meanwhile end with Interrupted once `requested` is set.
  nb::object run(const nb::callable& function);
};

struct Interruptible {
  Interruptible();
  ~Interruptible();
};

void take_gil(PyThreadState* state);

// For a call that hardly ever waits. Giving up the GIL could cost far more than the call.
auto with_gil(const auto& call) {
  const Interruptible interruptible;
  return call();
}

// A call can succeed although a signal handler raised during its wait. That exception must not be lost.
inline void raise_pending_signal() {
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
}

auto without_gil(const auto& call) {
  const Interruptible interruptible;
  struct Released {
    PyThreadState* state = PyEval_SaveThread();
    ~Released() { take_gil(state); }
  };
  const auto released_call = [&] {
    const Released released;
    return call();
  };
  if constexpr (std::is_void_v<decltype(call())>) {
    released_call();
    raise_pending_signal();
  } else {
    auto result = released_call();
    raise_pending_signal();
    return result;
  }
}

auto without_gil_if(bool takes_long, const auto& call) {
  if (takes_long) return without_gil(call);
  return call();
}

// Below this a copy takes less time than handing over the GIL.
inline constexpr size_t kSmallCopy = size_t{256} * 1024;

}  // namespace shmtensor::python
