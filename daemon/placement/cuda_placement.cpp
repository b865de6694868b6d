#include "daemon/placement/cuda_placement.hpp"

#include "libshm/base/error.hpp"

namespace shmt {

Usage CudaPlacement::usage(uint8_t device) const {
  const auto row = rows_.find(device);
  if (row == rows_.end()) fail(SHMT_UNSUPPORTED, "the daemon has no pool on that CUDA device");
  return {row->second.pool.bytes, row->second.reserved, "--cuda-pool"};
}

Usage CudaPlacement::total() const {
  Usage sum{};
  for (const auto& [number, row] : rows_) {
    sum.capacity += row.pool.bytes;
    sum.reserved += row.reserved;
  }
  return sum;
}

bool CudaPlacement::find(Allocation& allocation) const {
  const Row& row = rows_.at(allocation.device);
  const auto offset = row.extents.find(allocation.bytes);
  allocation.offset = offset.value_or(0);
  allocation.device_epoch = row.pool.epoch;
  return offset.has_value();
}

CudaPlacement::Row* CudaPlacement::row_of(const Allocation& allocation) {
  const auto row = rows_.find(allocation.device);
  return row != rows_.end() && row->second.pool.epoch == allocation.device_epoch ? &row->second : nullptr;
}

bool CudaPlacement::occupy(const Allocation& allocation) {
  Row* row = row_of(allocation);
  if (row == nullptr) return true;
  if (!row->extents.claim(allocation.offset, allocation.bytes)) return false;
  row->reserved += allocation.bytes;
  return true;
}

void CudaPlacement::vacate(const Allocation& allocation) {
  Row* row = row_of(allocation);
  if (row == nullptr) return;
  row->extents.release(allocation.offset, allocation.bytes);
  row->reserved -= allocation.bytes;
}

DraftWriter CudaPlacement::writer(uint64_t id) {
  const Allocation memory = Allocation::of(registry_.entry(id));
  const auto copy = [upload = rows_.at(memory.device).pool.upload, start = memory.offset](
                        int source, uint64_t offset, uint64_t bytes) {
    upload(source, start + offset, bytes);
  };
  return {copy};
}

void CudaPlacement::forget_earlier_pools() {
  for (uint32_t row = 0; row < registry_.devices.size(); ++row) registry_.devices[row].epoch = 0;
  for (const std::string& name : instance_.list(instance_.names().device_locks())) remove_segment(name);
}

void CudaPlacement::add_pool(uint8_t row, const DevicePool& pool) {
  rows_.emplace(row, Row{pool, Extents(pool.bytes)});
  DeviceRecord& record = registry_.devices.wrapped(row);
  record.bytes = pool.bytes;
  record.uuid = pool.uuid;
  record.ipc_handle = pool.ipc_handle;
  record.fd_epoch = pool.is_shared_by_fd ? pool.epoch : 0;
  record.epoch = pool.epoch;
}

void CudaPlacement::drop_pool(uint8_t row) {
  registry_.devices.wrapped(row).epoch = 0;
  rows_.erase(row);
}

}  // namespace shmt
