// Writing an object in place.
#pragma once

#include <memory>
#include <vector>

#include <optional>
#include "libshm/placement/placement.hpp"
#include "libshm/session/session.hpp"

namespace shmt {

class Draft {
 public:
  // Reserves.
  Draft(const std::shared_ptr<Session>& session, ReserveRequest request);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  const std::string& key() const { return key_; }
  uint64_t id() const { return id_; }
  Session& session() const { return ticket_.session(); }
  const TensorSpec& spec(size_t index) const;

  // For the user: in a mapping of the draft's own, which a seal or an abort detaches from the object.
  shmt_tensor tensor(size_t index);
  cuda::Pointer cuda_pointer(size_t index, void* stream);

  void write(size_t index, const void* source, bool on_device, void* stream);
  // Until then, what is not written has the bytes of earlier objects.
  void zero();

  // Publishes the object, or opens the stream. After a failure it is not published, and may be tried again.
  // Returns the grant of that size that the daemon gave, or 0.
  uint64_t seal(uint64_t next_grant_bytes = 0);
  // Seals an open stream whose control block says that it has ended.
  void end_stream();
  void abort() noexcept;

  // Throws unless this process may still write.
  void check_writable() const;

 private:
  enum class Stage { kWriting, kSealed, kAborted };

  WriteAccess::Tensor place_of(size_t index) const {
    return {index, layout_.offsets[index], specs_[index].nbytes()};
  }
  void detach();

  Lease ticket_;
  std::string key_;
  std::vector<TensorSpec> specs_;
  KeyRule rule_;
  Kind kind_;
  ObjectLayout layout_;
  uint64_t fork_depth_ = fork_depth();
  uint64_t id_ = 0;
  Stage stage_ = Stage::kWriting;
  bool detached_ = false;
  std::unique_ptr<WriteAccess> memory_;
};

}  // namespace shmt
