#include "daemon/features/features.hpp"

#include "libshm/base/system.hpp"

namespace shmt {
namespace {

constexpr size_t kMaxUnidentified = 4096;

// It can block.
void identify(Task& task, KnownFiles& known, bool notes_digest, const std::stop_token& cancelled) {
  task.job.identity = identify_source(task.source->get(), known, *task.kind, cancelled, notes_digest);
  task.object.key = task.key_for(task.recipe);
  const struct stat status = file_status(task.source->get());
  task.source_bytes = static_cast<uint64_t>(status.st_size);
  task.source_has_no_name = status.st_nlink == 0;
}

}  // namespace

void Features::request(const Request& request, const ComputeRequest& compute) {
  const Recipe recipe = parse_recipe(compute.kind, compute.recipe);
  if (!request.fd && compute.digest.empty())
    fail(SHMT_INVALID_ARGUMENT, "the request came without the media's descriptor");
  const Usage usage = store_.usage(compute.place);
  if (unidentified_.size() >= kMaxUnidentified)
    fail(SHMT_FULL, "{} media files wait to be examined", kMaxUnidentified);
  tasks_.check_room(unidentified_.size());

  const auto task =
      std::make_shared<Task>(Task{.kind = recipe.kind,
                                  .recipe = recipe,
                                  .job = {.kind = compute.kind,
                                          .recipe = compute.recipe,
                                          .canonical_recipe = recipe.canonical_text(),
                                          .capacity = usage.capacity,
                                          .capacity_flag = usage.flag},
                                  .object = {.rule = KeyRule::kDaemons, .evictable = !compute.keep},
                                  .place = compute.place,
                                  .budget = store_.budget(compute.place),
                                  .owner = request.peer.uid,
                                  .source = request.fd});
  const bool has_deadline = !compute.prefetch && compute.room_wait_ns != 0;
  const Requester requester{++arrivals_, request.header.table, request.header.ticket, compute.prefetch,
                            has_deadline ? now_ns() + std::min(compute.room_wait_ns, kForever) : 0};
  if (!request.fd) return look_up(request.connection, requester, *task, compute.digest);
  hashing_.post(
      [task, known = known_files_, notes_digest = !compute.digest.empty(),
       cancelled = unidentified_[request.connection].get_token()] {
        identify(*task, *known, notes_digest, cancelled);
      },
      [this, task, requester, connection = request.connection](const auto& failure) {
        unidentified_.erase(connection);
        connections_.attempt(connection, [&] {
          if (failure) std::rethrow_exception(failure);
          if (!connections_.is_open(connection)) return;
          // Moved, so that a refused request's media is let go before its sender hears.
          tasks_.request(connection, requester, std::make_shared<Task>(std::move(*task)));
        });
      });
}

void Features::look_up(uint64_t connection, const Requester& requester, Task& wanted,
                       const std::string& digest) {
  if (const auto identity = identify_digest(digest, *known_files_)) {
    wanted.job.identity = *identity;
    wanted.object.key = wanted.key_for(wanted.recipe);
    if (tasks_.answer_from_cache(connection, requester, wanted)) return;
  }
  connections_.reply(connection, {});
}

void Features::cancel(uint64_t connection) {
  if (const auto found = unidentified_.find(connection); found != unidentified_.end())
    found->second.request_stop();
  tasks_.cancel(connection);
}

}  // namespace shmt
