#include "tools/ls/columns.hpp"

#include <pwd.h>
#include <strings.h>

#include <fstream>
#include <map>

#include "libshm/base/clock.hpp"
#include "libshm/base/user_text.hpp"
#include "tools/common/meta_line.hpp"
#include "tools/common/tool.hpp"

namespace shmt {
namespace {

template <size_t kCount>
const char* named(auto value, const std::array<const char*, kCount>& names) {
  return static_cast<size_t>(value) < kCount ? names[static_cast<size_t>(value)] : "unknown";
}

Json rounded(double seconds) { return std::round(seconds * 1000) / 1000; }

Json tensors(const Row& row) {
  Json list = Json::array();
  for (const TensorSpec& tensor : row.tensors) {
    list.push_back({{"name", tensor.name},
                    {"dtype", dtype_name(tensor.dtype)},
                    {"shape", tensor.shape},
                    {"nbytes", tensor.nbytes()}});
  }
  return list;
}

Json queue(const Row& row) {
  if (!row.queue) return nullptr;
  const auto oldest = row.queue->oldest_put_ns;
  const Json age = oldest ? rounded(std::max(0.0, to_seconds(now_ns()) - to_seconds(*oldest))) : Json();
  return {{"depth", row.queue->depth},
          {"claimed", row.queue->claimed},
          {"dropped", row.queue->dropped},
          {"failing", row.queue->failing},
          {"oldest_age", age}};
}

Json holders(const Row& row) {
  std::map<std::pair<uint32_t, uint32_t>, size_t> counts;
  for (const LeaseTableHeader& holder : row.holders) ++counts[{holder.pid, holder.uid}];
  Json list = Json::array();
  for (const auto& [who, count] : counts) {
    std::string command;
    std::getline(std::ifstream(text("/proc/{}/comm", who.first)), command);
    list.push_back({{"pid", who.first}, {"uid", who.second}, {"command", command}, {"leases", count}});
  }
  return list;
}

std::string show_plain(const Json& value) {
  return printable(value.is_string() ? value.get<std::string>() : value.dump());
}

std::string show_meta(const Json& meta) { return printable(meta_line(meta.get<std::string>(), false)); }

std::string show_bytes(const Json& value) { return human_bytes(value.get<uint64_t>()); }

std::string show_time(const Json& value) {
  if (value.is_null()) return "-";
  const auto seconds = static_cast<uint64_t>(value.get<double>());
  return seconds < 100         ? text("{}s", seconds)
         : seconds < 6000      ? text("{}m", seconds / 60)
         : seconds < 48 * 3600 ? text("{}h", seconds / 3600)
                               : text("{}d", seconds / 86400);
}

std::string show_user(const Json& value) {
  const passwd* user = getpwuid(value.get<uid_t>());
  return user != nullptr ? printable(user->pw_name) : value.dump();
}

std::string show_tensor(const Json& tensor) {
  return text("{} {}{}", show_plain(tensor["name"]), show_plain(tensor["dtype"]), tensor["shape"].dump());
}

std::string show_queue(const Json& queue) {
  return text("queue: depth {}, {} claimed, {} dropped, oldest {}{}", queue["depth"].dump(),
              queue["claimed"].dump(), queue["dropped"].dump(), show_time(queue["oldest_age"]),
              queue["failing"] != 0 ? text(", {} failing", queue["failing"].dump()) : "");
}

std::string show_holder(const Json& holder) {
  return text("held by {}({}) of {}", show_plain(holder["command"]), holder["pid"].dump(),
              show_user(holder["uid"]));
}

const std::vector<Column> kColumns{
    {"key", "KEY", Column::kText, "the key", [](const Row& row) -> Json { return row.entry.record().key(); },
     show_plain},
    {"state", "STATE", Column::kText, "draft, open, sealed, claimed, ended or aborted",
     [](const Row& row) -> Json {
       if (row.entry.is_claimed) return "claimed";
       return named(row.entry.state, std::array{"free", "draft", "open", "sealed", "ended", "aborted"});
     },
     show_plain},
    {"kind", "KIND", Column::kText, "tensors, stream or queue",
     [](const Row& row) -> Json {
       return named(row.entry.kind, std::array{"tensors", "stream", "queue"});
     },
     show_plain},
    {"bytes", "SIZE", Column::kNumber, "the memory that it takes",
     [](const Row& row) -> Json { return row.entry.occupied_bytes; }, show_bytes},
    {"placement", "PLACE", Column::kText, "pool, named or cuda",
     [](const Row& row) -> Json {
       return named(row.entry.placement, std::array{"pool", "named", "cuda", "cuda"});
     },
     show_plain},
    {"leases", "LEASES", Column::kNumber, "how often it is held",
     [](const Row& row) -> Json { return row.holders.size(); }, show_plain},
    {"age", "AGE", Column::kNumber, "seconds since it was created",
     [](const Row& row) { return rounded(row.age); }, show_time},
    {"expires_in", "EXPIRES", Column::kNumber, "seconds that it has left",
     [](const Row& row) { return row.expires_in ? rounded(*row.expires_in) : Json(); }, show_time},
    {"evictable", "EVICTABLE", Column::kText, "whether it may be dropped to make room",
     [](const Row& row) -> Json { return row.entry.evictable; }, show_plain},
    {"evictable_in", "EVICTABLE_IN", Column::kNumber, "seconds until it is so, if its writer has ended",
     [](const Row& row) { return row.evictable_in ? rounded(*row.evictable_in) : Json(); }, show_time, true},
    {"owner", "OWNER", Column::kText, "the user that it belongs to",
     [](const Row& row) -> Json { return row.entry.owner_uid; }, show_user},
    {"tensors", "TENSORS", Column::kList, "their names, types and shapes", tensors, show_tensor},
    {"queue", "QUEUE", Column::kList, "a queue's depth, oldest_age, claimed, failing and dropped", queue,
     show_queue, true},
    {"holders", "HOLDERS", Column::kList, "the processes that hold it", holders, show_holder},
    {"meta", "META", Column::kJsonText, "its metadata",
     [](const Row& row) -> Json { return row.entry.record().meta(); }, show_meta},
};

}  // namespace

std::span<const Column> all_columns() { return kColumns; }

const Column& find_column(std::string_view name) {
  const std::string wanted(name);
  for (const Column& column : kColumns) {
    if (strcasecmp(wanted.c_str(), column.name) == 0 || strcasecmp(wanted.c_str(), column.heading) == 0) {
      return column;
    }
  }
  throw UsageError("there is no column " + quote(name));
}

}  // namespace shmt
