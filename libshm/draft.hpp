// Writing an object in place.
#pragma once

#include <memory>
#include <vector>

#include "libshm/session.hpp"

namespace shmt {

class Draft {
 public:
  // Waits for memory as the request says.
  Draft(const std::shared_ptr<Session>& session, CreateRequest request);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  const std::string& key() const { return key_; }
  uint64_t id() const { return id_; }
  Session& session() const { return token_.session(); }
  const TensorSpec& spec(size_t index) const;

  // For the user: in a mapping of the draft's own, which a seal or an abort detaches from the object.
  shmt_tensor tensor(size_t index);
  cuda::Pointer cuda_pointer(size_t index, void* stream);

  // For the library: in the warm mapping of the pool if the object is there. Not to be used after a seal.
  std::byte* host_data(size_t index);
  std::byte* pool_start();
  void write(size_t index, const void* source, bool on_device, void* stream);

  // Publishes the object, or opens the stream. `meta`, unless empty, replaces that of the request.
  void seal(std::string meta = {});
  // Seals an open stream whose control block says that it has ended.
  void end_stream();
  void abort() noexcept;

  // Throws unless this process may still write.
  void check_writable() const;

 private:
  enum class Stage { kWriting, kSealed, kAborted };

  std::byte* exported_data(size_t index);
  void detach();

  Lease token_;
  std::string key_;
  std::vector<TensorSpec> specs_;
  Kind kind_;
  Placement placement_;
  ObjectLayout layout_;
  uint64_t fork_depth_ = fork_depth();
  uint64_t id_ = 0;
  uint64_t offset_ = 0;
  Stage stage_ = Stage::kWriting;
  std::vector<std::unique_ptr<ExportedMapping>> exports_;  // one for the pool, or one for each named tensor
  bool detached_ = false;
  std::unique_ptr<cuda::Use> device_;
};

}  // namespace shmt
