// Damages a registry that holds every kind of entry, and has a new store adopt and then use it. The store may
// refuse, but must not crash or hang. The input is triples: two bytes of position, and a byte to XOR there.
#include "tests/support/small_store.hpp"

namespace {

using namespace shmt;

void fill(SmallStore& small, HandClient& client, HandClient& writer) {
  ReserveRequest request = SmallStore::request("cached", 1000);
  request.object.evictable = true;
  request.object.ttl_ns = kSecond;
  request.object.contents.meta = R"({"a": 1})";
  small.put(client, request);
  request.object.key = "named";
  request.place.placement = Placement::kNamed;
  small.put(client, request);
  const uint64_t ended = small.put(client, SmallStore::request("ended", 300));
  client.hold(1, ended);
  small.store->end(ended, client.sender());
  request = SmallStore::request("stream", 10);
  request.object.kind = Kind::kStream;
  const Sender sender = writer.sender();
  small.publish(small.draft(request, sender), sender);
}

void use(SmallStore& small, HandClient& client, HandClient& writer) {
  for (uint32_t slot = 0; slot < small.registry().entries_used(); ++slot) {
    if (const auto entry = small.registry().snapshot(slot)) entry->record().specs();
  }
  small.registry().find("cached");
  small.store->named_segments().reconcile();
  small.put(client, SmallStore::request("new", 100));
  writer.die();
  small.now += 2 * kSecond;
  small.store->sweep();
  small.reserve(SmallStore::request("large", 8 * kMiB - 1000), client.sender());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  SmallStore small;
  HandClient client(*small.store), writer(*small.store);
  fill(small, client, writer);
  const auto memory = small.instance->registry_memory();
  const RegistryHeader& header = small.registry().header();
  // Where the bytes mean something, so that few inputs are wasted.
  const std::array<uint64_t, 4> regions{0, header.index.offset, header.entries.offset, header.records.offset};
  for (size_t at = 0; at + 3 <= size; at += 3) {
    memory[regions[data[at] / 2 % regions.size()] + size_t{256} * (data[at] % 2) + data[at + 1]] ^=
        std::byte{data[at + 2]};
  }
  try {
    small.start();
    use(small, client, writer);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
