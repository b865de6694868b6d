#include "daemon/disk/disk_cache.hpp"

#include <spdlog/spdlog.h>

#include "features/disk/names.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

constexpr uint64_t kFolderPatience = kSecond;
constexpr uint64_t kSourcePatience = 10 * kSecond;
// One bad file must not switch the disk off.
constexpr size_t kStuckReadsOfHungDisk = 4;
constexpr size_t kMostOwnHashes = 16384;
constexpr size_t kWritingThreads = 4;
constexpr size_t kMostWaitingWrites = 256;
constexpr uint64_t kLeastHeldLimit = 256 * kMiB;
constexpr uint64_t kTimeForLastWrites = 3 * kSecond;
constexpr uint64_t kWarningInterval = 10 * kSecond;

// Gives `done` the work's value, or the default if it failed: work that was given up may still set its own.
template <typename Work, typename Done>
void post_for_value(WatchedWork& watched, Work work, Done done) {
  using Value = std::invoke_result_t<Work, WatchedWork::Operation&>;
  const auto value = std::make_shared<Value>();
  watched.post(
      [value, work = std::move(work)](auto& operation) { *value = work(operation); },
      [value, done = std::move(done)](const auto& failure) { done(failure ? Value() : *value, failure); });
}

}  // namespace

std::string DiskEntry::name() const {
  if (!client_key.empty()) return disk::client_result_name(client_key);
  return disk::result_name(content, is_former ? former_recipe : canonical_recipe, decoders);
}

struct DiskCache::Search {
  DiskEntry entry;
  File source;
  std::stop_token unwanted;
  Found found;

  void finish() const { found(entry); }
  void give_up() {
    entry.content.clear();
    finish();
  }
};

DiskCache::DiskCache(EventLoop& loop, const Registry& registry, const disk::FolderSettings& settings)
    : registry_(registry),
      folder_(std::make_shared<disk::Folder>(settings)),
      reading_(loop, kFolderPatience, "a read in " + quote(settings.path)),
      hashing_(loop, kSourcePatience, "a source"),
      writing_(loop, kWritingThreads) {
  change_folder(&disk::Folder::prepare, 0);
}

DiskCache::~DiskCache() { writing_.drain(kTimeForLastWrites); }

bool DiskCache::is_hung() const { return reading_.stuck() >= kStuckReadsOfHungDisk; }

void DiskCache::find(const DiskEntry& entry, File source, std::stop_token unwanted, Found found) {
  const auto search =
      std::make_shared<Search>(Search{entry, std::move(source), std::move(unwanted), std::move(found)});
  if (!entry.content.empty()) return hash(search);
  search->entry.content = content_named_by(entry.source);
  if (search->entry.content.empty()) return recall(search);
  describe(search, false);
}

void DiskCache::find_of_client(const std::string& key, Found found) {
  const auto search = std::make_shared<Search>();
  search->entry.client_key = key;
  search->found = std::move(found);
  describe(search, false);
}

void DiskCache::recall(const SearchPointer& search) {
  post_for_value(
      reading_,
      [folder = folder_, source = search->entry.source](auto&) { return folder->recall_content(source); },
      [this, search](const std::string& content, const std::exception_ptr& failure) {
        if (report(failure)) return search->give_up();
        search->entry.content = content;
        if (content.empty()) return hash(search);
        describe(search, true);
      });
}

void DiskCache::hash(const SearchPointer& search) {
  const auto earlier = own_hashes_.find(search->entry.source.name);
  const auto work = [file = search->source, source = search->entry.source, unwanted = search->unwanted,
                     known = earlier != own_hashes_.end() ? earlier->second
                                                          : ""](WatchedWork::Operation& operation) {
    if (!known.empty()) return known;
    return hash_content(file->get(), source, [&](uint64_t bytes) {
      if (unwanted.stop_requested()) fail(SHMT_ABORTED, "nobody waits for the file any more");
      operation.advance(bytes);
    });
  };
  // If the source cannot be read, its computation will say why.
  post_for_value(hashing_, work, [this, search](const std::string& content, const std::exception_ptr&) {
    if (content.empty()) return search->give_up();
    if (own_hashes_.size() >= kMostOwnHashes) own_hashes_.clear();
    own_hashes_[search->entry.source.name] = content;
    if (content == search->entry.content) return search->finish();  // as the memo says, and that was a miss
    search->entry.content = content;
    search->entry.needs_memo = true;
    describe(search, false);
  });
}

void DiskCache::describe(const SearchPointer& search, bool is_recalled) {
  post_for_value(
      reading_, [folder = folder_, name = search->entry.name()](auto&) { return folder->describe(name); },
      [this, search, is_recalled](const auto& description, const std::exception_ptr& failure) {
        if (report(failure)) return search->give_up();
        DiskEntry& entry = search->entry;
        if (!description) entry.is_former = !entry.is_former && !entry.former_recipe.empty();
        if (!description && entry.is_former) return describe(search, is_recalled);
        if (!description && is_recalled) return hash(search);
        entry.description = description;
        entry.is_recalled = is_recalled;
        search->finish();
      });
}

Reservations::Fill DiskCache::fill_from(const DiskEntry& entry) {
  return std::bind_front(&DiskCache::read, this, entry);
}

void DiskCache::read(const DiskEntry& entry, DraftWriter writer, Executor::Done done) {
  const auto work = [folder = folder_, entry, writer = std::move(writer)](WatchedWork::Operation& operation) {
    return folder->read(entry.name(), entry.description.value(),
                        [&](int piece, uint64_t offset, uint64_t bytes) {
                          operation.commit([&] { writer.copy(piece, offset, bytes); });
                          operation.advance(bytes);
                        });
  };
  post_for_value(reading_, work, [this, entry, done = std::move(done)](bool is_read, const auto& failure) {
    report(failure);
    if (is_read) registry_.change(Counter::kDiskHits, 1);
    done(is_read ? nullptr : std::make_exception_ptr(NotFilled()));
    if (is_read && entry.needs_memo && changes_ < kMostWaitingWrites)
      change_folder([entry](disk::Folder& folder) { folder.remember_content(entry.source, entry.content); },
                    0);
  });
}

void DiskCache::write(const DiskEntry& entry, const std::shared_ptr<const FinishedResult>& result,
                      File buffer) {
  if (result->layout().bytes > folder_->settings().capacity) return;
  // A buffer keeps the pages of the largest result that it has held.
  const uint64_t held = static_cast<uint64_t>(file_status(buffer->get()).st_blocks) * 512;
  const uint64_t limit = std::max(kLeastHeldLimit, registry_.counter(Counter::kCapacityBytes) / 4);
  if (changes_ >= kMostWaitingWrites || (held_bytes_ > 0 && held_bytes_ + held > limit)) {
    report(std::make_exception_ptr(Error(
        SHMT_FULL, text("dropped a result, since {} wait to be written already", human_bytes(held_bytes_)))));
    return;
  }
  const auto change = [entry, result, buffer = std::move(buffer)](disk::Folder& folder) {
    const disk::Description& about = entry.description.value();
    folder.write(entry.name(), about.meta, *result, buffer->get(), about.nesting);
    if (entry.needs_memo) folder.remember_content(entry.source, entry.content);
  };
  change_folder(change, held);
}

void DiskCache::change_folder(std::function<void(disk::Folder&)> change, uint64_t held_bytes) {
  ++changes_;
  held_bytes_ += held_bytes;
  writing_.post([folder = folder_, change = std::move(change)] { change(*folder); },
                [this, held_bytes](const std::exception_ptr& failure) {
                  --changes_;
                  held_bytes_ -= held_bytes;
                  registry_.set(Counter::kDiskBytes, folder_->estimated_bytes());
                  report(failure);
                });
}

bool DiskCache::report(const std::exception_ptr& failure) {
  if (!failure) return false;
  registry_.change(Counter::kDiskErrors, 1);
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    if (now_ns() >= next_warning_ns_) {
      next_warning_ns_ = now_ns() + kWarningInterval;
      spdlog::warn("disk: {}", printable(error.what()));
    }
    const auto* ours = dynamic_cast<const Error*>(&error);
    return ours != nullptr && ours->status() == SHMT_TIMEOUT;
  }
}

}  // namespace shmt
