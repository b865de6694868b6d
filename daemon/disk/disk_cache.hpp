// The folder of results as the event loop uses it: no call blocks, and whatever goes wrong is a miss.
#pragma once

#include <stop_token>
#include <unordered_map>

#include "daemon/disk/watched_work.hpp"
#include "daemon/store/reservations.hpp"
#include "features/disk/folder.hpp"

namespace shmt {

// What is known of one result on the disk.
struct DiskEntry {
  SourceIdentity source;
  std::string canonical_recipe;
  std::string decoders;
  std::string content;       // the source's SHA-256; empty if it is not known
  bool is_recalled = false;  // the content comes from a memo, and may not name a result that is written
  bool needs_memo = false;
  std::optional<disk::Description> description;  // if the result is there, or is to be written
  std::string former_recipe{};                   // unless empty, the result is also looked for under this
  bool is_former = false;                        // and was found there
  std::string client_key{};  // of a result that a client has computed, which has no source or recipe

  std::string name() const;
};

class DiskCache {
 public:
  using File = std::shared_ptr<const UniqueFd>;
  using Found = std::function<void(const DiskEntry&)>;

  DiskCache(EventLoop& loop, const Registry& registry, const disk::FolderSettings& settings);
  DiskCache(const DiskCache&) = delete;
  DiskCache& operator=(const DiskCache&) = delete;
  // Gives the writes that are under way a few seconds.
  ~DiskCache();

  // While it is, asking would only delay a computation.
  bool is_hung() const;
  // Fills in the entry from its first three fields, and calls `found` later. If it has a content
  // already, that was a memo's whose result could not be read, and only the source is asked.
  void find(const DiskEntry& entry, File source, std::stop_token unwanted, Found found);
  void find_of_client(const std::string& key, Found found);
  // Reads the result that was found. It fails with NotFilled.
  Reservations::Fill fill_from(const DiskEntry& entry);
  // Holds `buffer` until the result in it is written; or drops the result, if too many wait.
  void write(const DiskEntry& entry, const std::shared_ptr<const FinishedResult>& result, File buffer);

 private:
  struct Search;
  using SearchPointer = std::shared_ptr<Search>;

  void recall(const SearchPointer& search);
  void hash(const SearchPointer& search);
  void describe(const SearchPointer& search, bool is_recalled);
  void read(const DiskEntry& entry, DraftWriter writer, Executor::Done done);
  void change_folder(std::function<void(disk::Folder&)> change, uint64_t held_bytes);
  // Counts and logs it, if there is one. Returns whether it is a stall.
  bool report(const std::exception_ptr& failure);

  const Registry& registry_;
  std::shared_ptr<disk::Folder> folder_;  // a stuck thread may outlive this object
  WatchedWork reading_;
  WatchedWork hashing_;  // a source's file system is not the folder's
  ThreadExecutor writing_;
  // By the sources' identities, so that each window of a long file does not read all of it.
  std::unordered_map<std::string, std::string> own_hashes_;
  size_t changes_ = 0;
  uint64_t held_bytes_ = 0;
  uint64_t next_warning_ns_ = 0;
};

}  // namespace shmt
