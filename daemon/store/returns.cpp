#include "daemon/store/returns.hpp"

#include <bit>
#include <span>
#include <utility>

namespace shmt {
namespace {

constexpr size_t kMostFollowed = 32;
constexpr size_t kRecordsInBucket = 4;
constexpr size_t kRecordsPerObject = 16;
constexpr size_t kLeastRecords = 1 << 12;
constexpr size_t kMostRecords = 1 << 21;

}  // namespace

Returns::Record& Returns::place_of(uint64_t key_hash) {
  const size_t first = key_hash * kRecordsInBucket & (records_.size() - 1);
  const std::span bucket(&records_[first], kRecordsInBucket);
  const auto found = std::ranges::find(bucket, key_hash, &Record::key_hash);
  if (found != bucket.end()) return *found;
  return *std::ranges::min_element(bucket, {}, [](const Record& record) { return record.used_ns; });
}

void Returns::grow(size_t records) {
  for (const Record& record : std::exchange(records_, std::vector<Record>(records))) {
    if (record.key_hash != 0) place_of(record.key_hash) = record;
  }
}

void Returns::note_evicted(uint64_t key_hash, uint64_t used_ns, const Lru& held) {
  const size_t wanted = std::clamp(kRecordsPerObject * held.size(), kLeastRecords, kMostRecords);
  if (records_.size() < wanted) grow(std::bit_ceil(wanted));
  Record& record = place_of(key_hash);
  record = {key_hash, used_ns, true, record.key_hash == key_hash};
}

bool Returns::note_made(const Made& made, const Lru& held, const Lru::LastUse& last_use) {
  if (records_.empty()) return false;
  Record& record = place_of(made.key_hash);
  if (record.key_hash == made.key_hash && !detector_.remembers(record.used_ns)) record = {};
  if (record.key_hash != made.key_hash) {
    detector_.note_new(made.bytes, held.bytes());
    return false;
  }
  if (!record.is_evicted) return true;  // it was replaced, or only filed anew
  detector_.note_return(made.bytes, held.bytes(), record.used_ns, made.now_ns, !record.has_returned);
  follow(made, held, last_use);
  record = {made.key_hash, made.now_ns, false, true};
  return true;
}

void Returns::follow(const Made& made, const Lru& held, const Lru::LastUse& last_use) {
  const uint64_t soon_ns = detector_.soon_ns();
  // Hits make an epoch shorter than the gaps so far suggest. A look tells nothing once half of it has passed.
  const uint64_t too_early_ns = detector_.sees_epochs() ? held.sample_median_use(last_use) : 0;
  std::erase_if(followed_, [&](const Made& earlier) {
    if (earlier.now_ns < too_early_ns) return true;
    uint64_t used_ns = made.now_ns;
    if (made.now_ns >= earlier.now_ns + soon_ns) {
      const Record& record = place_of(earlier.key_hash);
      const uint64_t evicted_use_ns = record.key_hash == earlier.key_hash ? record.used_ns : 0;
      used_ns = held.contains(earlier.id) ? last_use(earlier.id) : evicted_use_ns;
    } else if (made.key_hash != earlier.key_hash) {
      return false;
    }
    // Twice the time, since this look may be late and only the last use is known.
    detector_.note_next_use(used_ns > earlier.now_ns + detector_.at_once_ns() &&
                            used_ns < earlier.now_ns + 2 * soon_ns);
    return true;
  });
  if (followed_.size() < kMostFollowed) followed_.push_back(made);
}

}  // namespace shmt
