// The segments that belong to one socket: finding those of an earlier daemon, making new ones, deleting them.
#pragma once

#include <optional>
#include <string>

#include "daemon/registry/registry.hpp"
#include "libshm/format/losses.hpp"
#include "libshm/format/names.hpp"
#include "libshm/format/segment.hpp"

namespace shmt {

class Instance {
 public:
  // Opens the socket's instance, changing none of its objects, or else creates one.
  Instance(const std::string& socket, std::optional<gid_t> group, const RegistryGeometry& geometry = {});

  // Tells connected clients, and then deletes every segment of the socket. Returns whether there was any.
  static bool purge(const std::string& socket);
  // Purges this user's instances on other sockets whose --ephemeral daemon has died, and that have no client
  // left. Returns how many.
  static size_t purge_abandoned(const std::string& own_socket);
  // The memory that the socket's segments take now.
  static uint64_t bytes_held(const std::string& socket);

  bool adopted() const { return adopted_; }
  const SegmentNames& names() const { return names_; }
  std::span<std::byte> registry_memory() const { return {mapping_.data(), mapping_.size()}; }
  Registry::Backing registry_backing() const;
  int pool() const { return pool_.get(); }
  // When a client last leased the slot's object. Any member can write this, so it is only advice.
  uint64_t last_use(uint32_t slot) const;
  // The same for the first slots, all at once.
  std::vector<uint64_t> last_uses(uint32_t slots) const;
  bool writer_lives(uint64_t number) const;
  const Losses& losses() const { return losses_; }

  // With `access` for the group.
  UniqueFd create(const std::string& name, Access access) const;
  // Those of its segments that start with `prefix` and that this user owns.
  std::vector<std::string> list(const std::string& prefix) const;
  // Gives the segments of an adopted instance to today's group.
  void renew_access() const;

  int counts() const { return counts_.get(); }
  // Makes the counts, the writers, the losses and the spare links, unless they are there.
  void complete(uint32_t entries, uint32_t entries_used);
  bool has_all_names() const;
  // Puts back the permanent segments' names. Returns those whose spare link has gone, which only a deliberate
  // deletion does, and finishes deleting them.
  std::vector<std::string> restore_names() const;
  // Until the next start. If this daemon then dies, another purges the instance.
  void mark_ephemeral() const;

 private:
  bool adopt(const std::string& socket);
  void create_fresh(const std::string& socket, const RegistryGeometry& geometry);

  std::optional<gid_t> group_;
  SegmentNames names_;
  UniqueFd lock_;  // on the registry, and never mapped
  UniqueFd registry_, pool_, uses_, counts_, writers_;
  Mapping mapping_;
  Losses losses_;
  bool adopted_;
};

}  // namespace shmt
