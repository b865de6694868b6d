#include "python/native/waiting.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <shmtensor/error.hpp>

namespace shmtensor::python {
namespace {

thread_local const Cancellation* cancellation = nullptr;

int should_stop(void*) {
  if (cancellation != nullptr) return cancellation->requested ? 1 : 0;
  if (syscall(SYS_gettid) != getpid()) return 0;  // only the main thread runs Python's signal handlers
  const nb::gil_scoped_acquire gil;
  return PyErr_CheckSignals();
}

}  // namespace

nb::object Cancellation::run(const nb::callable& function) {
  if (requested) throw Interrupted("the call was cancelled before it began");
  struct Bound {
    ~Bound() { cancellation = nullptr; }
  } const bound;
  cancellation = this;
  return function();
}

Interruptible::Interruptible() { shmt_set_interrupt_handler(should_stop, nullptr); }
Interruptible::~Interruptible() { shmt_set_interrupt_handler(nullptr, nullptr); }

// Before 3.14, Python ends a daemon thread that asks for the GIL during shutdown by unwinding it, which would
// abort in C++ frames. Such a thread sleeps here until the process exits, as it does in later versions.
void take_gil(PyThreadState* state) {
  struct Parked {
    bool unwinding = true;
    ~Parked() {
      while (unwinding) pause();
    }
  } parked;
  PyEval_RestoreThread(state);
  parked.unwinding = false;
}

}  // namespace shmtensor::python
