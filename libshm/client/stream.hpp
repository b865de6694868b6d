// Streams: objects that grow by rows. Rows pass through shared memory alone, so a restart of the daemon does
// not disturb them.
#pragma once

#include <optional>

#include "libshm/client/draft.hpp"
#include "libshm/client/object.hpp"

namespace shmt {

class StreamWriter {
 public:
  StreamWriter(const std::shared_ptr<Session>& session, ReserveRequest request);
  ~StreamWriter();

  uint64_t id() const { return draft_.id(); }
  void append(const void* data, size_t bytes);
  void end();

 private:
  void check_open() const;
  void publish(uint64_t progress);

  Draft draft_;
  StreamControl& control_;
  std::byte* first_row_;
  uint64_t row_bytes_;
  uint64_t max_rows_;
  uint64_t rows_ = 0;
  uint64_t fork_depth_ = fork_depth();
};

class Follower {
 public:
  Follower(std::shared_ptr<const Held> held, bool poll);

  const Held& held() const { return *held_; }
  const std::shared_ptr<const Held>& shared_held() const { return held_; }
  // How many it has given out.
  uint64_t rows() const { return rows_; }
  // The new rows, or nothing after the last.
  std::optional<Object> next(uint64_t timeout_ns);

 private:
  bool has_news() const { return control_->progress.load() != rows_; }
  void spin() const;
  void sleep(uint64_t slice_ns);

  std::shared_ptr<const Held> held_;
  const StreamControl* control_ = nullptr;
  bool poll_;
  uint64_t rows_ = 0;
  Mapping control_page_;  // the only memory that a follower can write
};

}  // namespace shmt
