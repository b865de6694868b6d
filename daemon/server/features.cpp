#include "daemon/server/features.hpp"

#include <spdlog/spdlog.h>

#include "features/recipe/cache_key.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

constexpr size_t kMaxUnidentified = 4096;

}  // namespace

Features::Features(EventLoop& loop, Executor& files, Connections& connections, Store& store,
                   std::string socket, const WorkerLimits& limits)
    : files_(files),
      connections_(connections),
      store_(store),
      socket_(std::move(socket)),
      workers_(limits),
      workers_watch_(loop, workers_.fd(), [this] { workers_.attend(); }),
      queue_(workers_, std::bind_front(&Features::finished, this)) {}

void Features::request(const Request& request) {
  const auto compute = decode<ComputeRequest>(request.body);
  const Recipe recipe = parse_recipe(compute.kind, compute.recipe);
  if (!request.fd) fail(SHMT_INVALID_ARGUMENT, "the request came without the media's descriptor");
  const Budget budget = store_.budget(compute.placement, compute.device);
  if (unidentified_.size() >= kMaxUnidentified)
    fail(SHMT_FULL, "{} media files wait to be examined", kMaxUnidentified);

  const auto task = std::make_shared<Task>(Task{.job = {.kind = compute.kind,
                                                        .recipe = compute.recipe,
                                                        .canonical_recipe = recipe.canonical_text(),
                                                        .socket = socket_,
                                                        .placement = compute.placement,
                                                        .device = compute.device},
                                                .source = request.fd,
                                                .owner = request.peer.uid,
                                                .keep = compute.keep,
                                                .prefetched = compute.prefetch});
  files_.post(
      [task, recipe, budget, withdrawn = unidentified_[request.connection].get_token()] {
        ObjectJob& job = task->job;
        job.identity = identify_source(task->source->get(), withdrawn);
        job.key = cache_key(recipe, job.identity, text("{}:{}", static_cast<int>(job.placement), budget));
      },
      [this, task, connection = request.connection, token = request.header.token](const auto& failure) {
        unidentified_.erase(connection);
        connections_.attempt(connection, [&] {
          if (failure) std::rethrow_exception(failure);
          if (connections_.is_open(connection)) identified(connection, token, std::move(*task));
        });
      });
}

void Features::identified(uint64_t connection, uint64_t token, Task task) {
  const Waiter waiter{task.job.key, token};
  const bool prefetch = task.prefetched;
  const auto id = cached(task);
  if (!id && !prefetch) {
    task.waiters.insert(connection);
    waiters_[connection] = waiter;
  }
  const bool computes = !id && queue_.submit(std::move(task));
  store_.registry().change(computes ? Counter::kCacheMisses : Counter::kCacheHits, 1);
  publish_counters();
  if (id || prefetch) answer(connection, waiter, id);
}

std::optional<uint64_t> Features::cached(const Task& task) {
  const auto id = store_.sealed_id(task.job.key);
  if (id && task.keep) store_.keep(*id);
  return id;
}

void Features::answer(uint64_t connection, const Waiter& waiter, std::optional<uint64_t> id) {
  if (id) store_.shield(connection, waiter.token, *id);
  connections_.reply(connection, {id.value_or(0), waiter.key});
}

void Features::finished(const Task& task, const JobOutcome& outcome) {
  // Whatever the worker says, a sealed object is a result: an earlier daemon's worker may have got there
  // first.
  const auto id = cached(task);
  const Error* failure = id ? nullptr : std::get_if<Error>(&outcome);
  if (failure != nullptr) {
    store_.abort_draft(task.job.key);
    store_.registry().change(Counter::kFailedJobs, 1);
    spdlog::warn("{} request of user {} failed: {}", task.job.kind, task.owner, printable(failure->what()));
  }
  for (const uint64_t connection : task.waiters) {
    const Waiter waiter = std::move(waiters_.extract(connection).mapped());
    if (failure != nullptr) {
      connections_.refuse(connection, *failure);
    } else {
      answer(connection, waiter, id);
    }
  }
  publish_counters();
}

void Features::withdraw(uint64_t connection) {
  if (const auto found = unidentified_.find(connection); found != unidentified_.end())
    found->second.request_stop();
  store_.drop_shield(connection);
  if (const auto waiter = waiters_.extract(connection)) queue_.withdraw(waiter.mapped().key, connection);
  publish_counters();
}

uid_t Features::admit(CreateRequest& request) {
  const Task* task = queue_.running(request.key, request.ticket);
  if (task == nullptr) {
    fail(SHMT_PERMISSION_DENIED, "cannot write {}: keys that start with @ are kept for computed features",
         quote(request.key));
  }
  store_.abort_draft(request.key);  // left by an earlier daemon's worker
  request.evictable = !task->keep;
  request.ttl_ns = 0;
  return task->owner;
}

void Features::publish_counters() {
  const size_t running = std::min<size_t>(queue_.unfinished(), workers_.busy() + workers_.free());
  store_.registry().set(Counter::kJobsRunning, running);
  store_.registry().set(Counter::kJobsQueued, queue_.unfinished() - running);
}

}  // namespace shmt
