// Reading a leased object.
#pragma once

#include <memory>
#include <vector>

#include <optional>
#include "libshm/placement/placement.hpp"
#include "libshm/session/session.hpp"

namespace shmt {

StreamControl& control_block(PoolView& pool, const Entry& stream);

// A lease on an entry that was live after the lease was taken, and the way to its bytes.
struct Held {
  // Throws Unsupported for an entry that this release cannot read, and NotFound for a lost device pool.
  Held(Lease held_lease, const Entry& held_entry, const RecordView& held_record);
  // With a record that is not the entry's: a queue's message, or a copy from another node.
  Held(Lease mark, const Entry& queue, const RecordView& held_record,
       std::unique_ptr<const ReadAccess> message);

  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() { memory->keep_while_busy(lease); }

  uint64_t id() const { return lease.value(); }
  Session& session() const { return lease.session(); }
  // With no lease the record may be another object's by now, so an orphan's are empty.
  const char* key() const { return session().orphaned() ? "" : record.key().data(); }
  const char* meta() const { return session().orphaned() ? "" : record.meta().data(); }

  const char* nesting() const { return session().orphaned() ? "" : record.note().data(); }

  const StreamControl& stream_control() const { return control_block(session().readable_pool(), entry); }
  // Its writer says so here first. The entry stays open until the daemon has heard of it.
  bool stream_has_ended() const { return (stream_control().progress.load() & StreamControl::kEnded) != 0; }

  // First, so that they go last. A take that waited keeps its ticket: a scan could miss it passing to the
  // lease.
  std::optional<Lease> ticket;
  Lease lease;
  const Entry& entry;
  RecordView record;
  std::unique_ptr<const ReadAccess> memory;
};

class Object {
 public:
  explicit Object(std::shared_ptr<const Held> held);
  // Some rows of a stream.
  Object(std::shared_ptr<const Held> held, uint64_t first_row, uint64_t row_count);

  const Held& held() const { return *held_; }
  size_t find(std::string_view name) const;
  shmt_tensor tensor(size_t index) const;
  shmt_descriptor descriptor(size_t index) const;
  cuda::Pointer cuda_pointer(size_t index, void* stream, cuda::Waiter waiter) const;
  // `target.bytes` is its room.
  void copy(size_t index, cuda::Buffer target) const;

 private:
  void select_rows(uint64_t first_row, uint64_t row_count);
  TensorView view(size_t index) const;

  std::shared_ptr<const Held> held_;
  std::vector<int64_t> rows_shape_;  // empty unless it is a stream
  uint64_t rows_offset_ = 0;
  uint64_t rows_bytes_ = 0;
};

// A tensor in place, in a mapping of its own. What is written to it stays in this process.
class Overlay {
 public:
  Overlay(Object object, size_t index);

  std::byte* data() const { return data_; }

 private:
  Object object_;  // first, so that its lease goes last
  std::optional<ExportedMapping> mapping_;
  std::byte* data_;
};

// The bytes of one row of a stream's tensor.
uint64_t row_bytes(shmt_dtype dtype, std::span<const int64_t> shape);

}  // namespace shmt
