// sd-event with owning types. A callback may destroy its own source.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>

struct sd_event;
struct sd_event_source;

namespace shmt {

class EventLoop {
 public:
  EventLoop();

  // Runs until stop(). An exception from a callback ends it too, and comes out here. A loop runs once.
  void run();
  void stop();
  // Runs the callbacks that are due, and waits for none.
  void run_ready();
  // Answers systemd's watchdog, if the service has one, for as long as the loop turns.
  void serve_watchdog();

 private:
  friend class EventSource;

  std::unique_ptr<sd_event, sd_event* (*)(sd_event*)> event_;
  std::exception_ptr failure_;
};

class EventSource {
 public:
  using Callback = std::function<void()>;

  EventSource(const EventSource&) = delete;
  EventSource& operator=(const EventSource&) = delete;

 protected:
  EventSource(EventLoop& loop, Callback callback) : loop_(loop), callback_(std::move(callback)) {}
  ~EventSource();

  sd_event* event() const { return loop_.event_.get(); }
  static int dispatch(void* self);

  sd_event_source* source_ = nullptr;

 private:
  EventLoop& loop_;
  Callback callback_;
};

// Calls back while `fd` is readable or hung up. It must go before the descriptor does.
class ReadWatch : public EventSource {
 public:
  ReadWatch(EventLoop& loop, int fd, Callback callback);
  void enable(bool enabled);
};

// Blocks the signal in this thread; make it before any other thread.
class SignalWatch : public EventSource {
 public:
  SignalWatch(EventLoop& loop, int signal, Callback callback);
};

class Timer : public EventSource {
 public:
  Timer(EventLoop& loop, Callback callback);
  // Fires once, at this time of now_ns() or at an earlier one that was asked for.
  void fire_by(uint64_t time_ns);

 private:
  uint64_t due_ns_ = UINT64_MAX;
};

}  // namespace shmt
