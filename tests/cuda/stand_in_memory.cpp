// The stand-in's memory. An IPC handle opens only for the exporter's user, in its PID namespace, and while it
// lives. A descriptor opens for whoever has it, and keeps the memory.
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string>

#include "tests/cuda/stand_in_state.hpp"

using namespace stand_in;

namespace {

size_t granularity() {
  const char* mib = std::getenv("STAND_IN_GRANULARITY_MIB");
  return (mib != nullptr ? std::stoul(mib) : 2) << 20;
}

uint64_t inode_of(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

Pages map_pages(size_t bytes, int protection, int flags, int fd) {
  void* start = mmap(nullptr, bytes, protection, flags, fd, 0);
  if (start == MAP_FAILED) undefined("mmap failed");
  return {static_cast<std::byte*>(start), Unmap{bytes}};
}

Pages reserve(size_t bytes) { return map_pages(bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1); }

// At addresses of its own, unless it is given some.
Address add_block(Context& context, shmt::UniqueFd file, int opens, Address reserved = 0) {
  const int fd = file.get();
  const auto bytes = static_cast<size_t>(lseek(fd, 0, SEEK_END));
  Block block{&context,
              std::move(file),
              inode_of(fd),
              bytes,
              opens,
              reserved != 0 ? Pages(reinterpret_cast<std::byte*>(reserved), Unmap{0}) : reserve(bytes),
              map_pages(bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd)};
  const auto address = reinterpret_cast<Address>(block.addresses.get());
  process.blocks.emplace(address, std::move(block));
  return address;
}

uint64_t pid_namespace() {
  struct stat status {};
  return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

AllocationHandle add_allocation(Context& context, int fd) {
  process.allocations[process.next_handle] = {&context, shmt::UniqueFd(fd)};
  return process.next_handle++;
}

Result on_allocation(AllocationHandle handle, const auto& call) {
  return started([&] {
    const auto found = process.allocations.find(handle);
    return found == process.allocations.end() ? kErrorInvalidValue : call(found->second);
  });
}

// Only whole mappings are modelled.
Result on_mapping(Address address, size_t bytes, const auto& call) {
  return started([&] {
    const auto found = process.blocks.find(address);
    const bool is_mapping =
        found != process.blocks.end() && found->second.access && found->second.bytes == bytes;
    return is_mapping ? call(found->second, *found->second.access) : kErrorInvalidValue;
  });
}

}  // namespace

extern "C" {

Result cuMemAlloc_v2(Address* address, size_t bytes) {
  return in_context([&](Context& context) {
    if (bytes == 0) return kErrorInvalidValue;
    if (bytes > kDeviceBytes - context.allocated) return kErrorOutOfMemory;
    shmt::UniqueFd file(memfd_create("cuda-stand-in", MFD_CLOEXEC));
    if (ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) return kErrorOutOfMemory;
    context.allocated += bytes;
    *address = add_block(context, std::move(file), 0);
    return kSuccess;
  });
}

Result cuIpcGetMemHandle(IpcHandle* handle, Address address) {
  return in_context([&](Context&) {
    const auto found = process.blocks.find(address);
    if (found == process.blocks.end() || found->second.opens > 0 || found->second.access)
      return kErrorInvalidValue;
    const Block& block = found->second;
    const Export exported{getpid(),    block.file.get(), block.context->device,
                          block.inode, geteuid(),        pid_namespace()};
    *handle = {};
    std::memcpy(handle->data(), &exported, sizeof exported);
    return kSuccess;
  });
}

Result cuIpcOpenMemHandle_v2(Address* address, IpcHandle handle, unsigned flags) {
  return in_context([&](Context& context) {
    Export exported{};
    std::memcpy(&exported, handle.data(), sizeof exported);
    if (flags != kLazyPeerAccess) return kErrorInvalidValue;
    if (exported.uid != geteuid() || exported.pid_namespace != pid_namespace()) return kErrorInvalidHandle;
    if (exported.pid == getpid() || exported.device != context.device) return kErrorInvalidContext;
    const auto path = "/proc/" + std::to_string(exported.pid) + "/fd/" + std::to_string(exported.fd);
    shmt::UniqueFd file(open(path.c_str(), O_RDWR | O_CLOEXEC));
    if (!file || inode_of(file.get()) != exported.inode) return kErrorInvalidHandle;
    ++process.counters.opens;
    for (auto& [start, block] : process.blocks) {
      if (block.inode != exported.inode) continue;
      ++block.opens;
      *address = start;
      return kSuccess;
    }
    ++process.counters.open_blocks;
    *address = add_block(context, std::move(file), 1);
    return kSuccess;
  });
}

Result cuIpcCloseMemHandle(Address address) {
  return in_context([&](Context& context) {
    const auto found = process.blocks.find(address);
    if (found == process.blocks.end() || found->second.opens == 0) return kErrorInvalidValue;
    if (found->second.context != &context) return kErrorInvalidContext;
    if (--found->second.opens > 0) return kSuccess;
    process.blocks.erase(found);
    --process.counters.open_blocks;
    return kSuccess;
  });
}

Result cuPointerGetAttribute(void* value, int attribute, Address address) {
  return started([&] {
    if (attribute != kPointerDeviceOrdinal) undefined("that attribute is not modelled");
    const Block* block = process.block_at(address);
    if (block == nullptr) return kErrorInvalidValue;
    *static_cast<int*>(value) = process.ordinal_of(*block->context);
    return kSuccess;
  });
}

Result cuMemHostRegister_v2(void* memory, size_t bytes, unsigned flags) {
  return in_context([&](Context&) {
    const auto address = reinterpret_cast<Address>(memory);
    if (flags != kRegisterPortable) undefined("only portable page-locking is modelled");
    if (process.locked_part(address, bytes) > 0) return kErrorAlreadyRegistered;
    if (bytes == 0 || process.block_at(address) != nullptr) return kErrorInvalidValue;
    const char* most = std::getenv("STAND_IN_LOCKABLE_MIB");
    if (most != nullptr && process.counters.locked_bytes + bytes > std::stoul(most) << 20)
      return kErrorOutOfMemory;
    process.locked[address] = bytes;
    ++process.counters.registrations;
    process.counters.locked_bytes += bytes;
    return kSuccess;
  });
}

Result cuMemHostUnregister(void* memory) {
  return in_context([&](Context&) {
    const auto range = process.locked.extract(reinterpret_cast<Address>(memory));
    if (!range) return kErrorNotRegistered;
    process.counters.locked_bytes -= range.mapped();
    return kSuccess;
  });
}

// The byte after an allocation's end says which device it is on.
Result cuMemCreate(AllocationHandle* handle, size_t bytes, const AllocationProperties* properties,
                   unsigned long long flags) {
  return in_context([&](Context&) {
    if (flags != 0 || bytes == 0 || bytes % granularity() != 0 || properties->type != kPinnedAllocation ||
        properties->handle_types != kDescriptorHandle || properties->location.type != kDeviceLocation)
      return kErrorInvalidValue;
    Context& context = process.contexts.at(static_cast<size_t>(properties->location.ordinal));
    if (bytes > kDeviceBytes - context.allocated) return kErrorOutOfMemory;
    const int fd = memfd_create("cuda-stand-in", MFD_CLOEXEC);
    *handle = add_allocation(context, fd);
    context.allocated += bytes;
    return pwrite(fd, &context.device, 1, static_cast<off_t>(bytes)) == 1 ? kSuccess : kErrorOutOfMemory;
  });
}

Result cuMemGetAllocationGranularity(size_t* bytes, const AllocationProperties* properties, int which) {
  return started([&] {
    if (which != kMinimumGranularity || properties->type != kPinnedAllocation) return kErrorInvalidValue;
    *bytes = granularity();
    return kSuccess;
  });
}

Result cuMemRelease(AllocationHandle handle) {
  return started([&] { return process.allocations.erase(handle) == 1 ? kSuccess : kErrorInvalidValue; });
}

Result cuMemExportToShareableHandle(void* fd, AllocationHandle handle, int type, unsigned long long flags) {
  return on_allocation(handle, [&](const Allocation& allocation) {
    if (type != kDescriptorHandle || flags != 0) return kErrorInvalidValue;
    *static_cast<int*>(fd) = dup(allocation.file.get());
    return kSuccess;
  });
}

Result cuMemImportFromShareableHandle(AllocationHandle* handle, void* fd, int type) {
  return in_context([&](Context&) {
    const auto file = static_cast<int>(reinterpret_cast<intptr_t>(fd));
    int device = 0;
    if (type != kDescriptorHandle || pread(file, &device, 1, lseek(file, 0, SEEK_END) - 1) != 1)
      return kErrorInvalidValue;
    const auto context = std::ranges::find(process.contexts, device, &Context::device);
    if (context == process.contexts.end()) return kErrorInvalidDevice;
    *handle = add_allocation(*context, fcntl(file, F_DUPFD_CLOEXEC, 0));
    ++process.counters.opens;
    return kSuccess;
  });
}

Result cuMemAddressReserve(Address* address, size_t bytes, size_t alignment, Address hint,
                           unsigned long long flags) {
  return started([&] {
    if (alignment != 0 || hint != 0 || flags != 0) undefined("only plain reservations are modelled");
    Pages pages = reserve(bytes);
    *address = reinterpret_cast<Address>(pages.get());
    process.reservations[*address] = std::move(pages);
    return kSuccess;
  });
}

Result cuMemAddressFree(Address address, size_t) {
  return started([&] {
    return !process.blocks.contains(address) && process.reservations.erase(address) == 1 ? kSuccess
                                                                                         : kErrorInvalidValue;
  });
}

Result cuMemMap(Address address, size_t bytes, size_t offset, AllocationHandle handle,
                unsigned long long flags) {
  return on_allocation(handle, [&](const Allocation& allocation) {
    const bool is_whole =
        offset == 0 && lseek(allocation.file.get(), 0, SEEK_END) == static_cast<off_t>(bytes) + 1;
    if (flags != 0 || !is_whole || !process.reservations.contains(address) ||
        process.blocks.contains(address))
      return kErrorInvalidValue;
    add_block(*allocation.context, shmt::UniqueFd(fcntl(allocation.file.get(), F_DUPFD_CLOEXEC, 0)), 0,
              address);
    process.blocks.at(address).bytes = bytes;
    process.blocks.at(address).access.emplace();
    ++process.counters.open_blocks;
    return kSuccess;
  });
}

Result cuMemUnmap(Address address, size_t bytes) {
  return on_mapping(address, bytes, [&](Block&, auto&) {
    process.blocks.erase(address);
    --process.counters.open_blocks;
    return kSuccess;
  });
}

Result cuMemSetAccess(Address address, size_t bytes, const AccessRule* rules, size_t count) {
  return on_mapping(address, bytes, [&](const Block& block, auto& access) {
    for (const AccessRule& rule : std::span(rules, count)) {
      if (rule.location.ordinal != process.ordinal_of(*block.context) && !has_peer_access())
        return kErrorInvalidDevice;
      access[rule.location.ordinal] = rule.access;
    }
    return kSuccess;
  });
}

}  // extern "C"
