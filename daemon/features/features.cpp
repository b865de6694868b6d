#include "daemon/features/features.hpp"

#include <spdlog/spdlog.h>

#include "daemon/sockets/closing.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

constexpr size_t kMaxUnidentified = 4096;
constexpr uint64_t kLeastBacklogLimit = 64 * kMiB;
constexpr uint64_t kMostKeptBytes = 128 * kMiB;
// No connection has this bit in its number.
constexpr uint64_t kPrefetchNumberBit = uint64_t{1} << 63;

uint64_t host_capacity(const Store& store) { return store.registry().counter(Counter::kCapacityBytes); }
uint64_t backlog_limit(const Store& store) { return std::max(kLeastBacklogLimit, host_capacity(store)); }

BufferRules buffer_rules(const Store& store, const WorkerLimits& limits, Executor& closing) {
  return {
      .bytes = std::max(host_capacity(store), store.registry().counter(Counter::kCudaCapacityBytes).load()),
      .kept_bytes = std::clamp(backlog_limit(store) / 2 / limits.count, kHugePage, kMostKeptBytes),
      .share = [&closing](UniqueFd buffer) {
        std::vector<UniqueFd> fds;
        fds.push_back(std::move(buffer));
        return closed_off_loop(closing, std::move(fds));
      }};
}

// It can block.
void identify(Task& task, const Recipe& recipe, std::span<const ProbedSource> probed,
              const std::stop_token& cancelled) {
  task.job.identity = identify_source(task.source->get(), probed, *recipe.kind, cancelled);
  task.object.key = recipe.cache_key(task.job.identity,
                                     text("{}:{}", static_cast<int>(task.object.placement), task.budget));
  const struct stat status = file_status(task.source->get());
  task.source_bytes = static_cast<uint64_t>(status.st_size);
  task.source_has_no_name = status.st_nlink == 0;
}

}  // namespace

Features::Features(EventLoop& loop, const Executors& executors, Connections& connections, Store& store,
                   Sweeper& sweeper, const WorkerLimits& limits)
    : hashing_(executors.hashing),
      connections_(connections),
      store_(store),
      workers_(limits),
      workers_watch_(loop, workers_.fd(),
                     [this] {
                       workers_.attend();
                       dispatch();
                     }),
      queue_(workers_, buffer_rules(store, limits, executors.closing), backlog_limit(store),
             std::bind_front(&Features::computed, this)),
      media_limits_(host_capacity(store)),
      probed_(loop),
      results_(store, sweeper, executors.copying,
               {[this](Task& task, const auto& failure) {
                  finished(task, failure);
                  dispatch();
                },
                std::bind_front(&Features::unread, this), std::bind_front(&Features::refused, this)}),
      disk_(executors.disk, workers_, {std::bind_front(&Features::looked_up, this), [this] { dispatch(); }}) {
}

void Features::warm_up() {
  workers_.keep_one_idle();
  disk_.ask_for_decoders();
}

void Features::request(const Request& request) {
  const auto compute = decode<ComputeRequest>(request.body);
  const Recipe recipe = parse_recipe(compute.kind, compute.recipe);
  if (!request.fd) fail(SHMT_INVALID_ARGUMENT, "the request came without the media's descriptor");
  const Usage usage = store_.usage(compute.placement, compute.device);
  if (unidentified_.size() >= kMaxUnidentified)
    fail(SHMT_FULL, "{} media files wait to be examined", kMaxUnidentified);
  media_limits_.check_descriptors(unidentified_.size() + tasks_.size());

  const auto task = std::make_shared<Task>(
      Task{.kind = recipe.kind,
           .job = {.kind = compute.kind,
                   .recipe = compute.recipe,
                   .canonical_recipe = recipe.canonical_text(),
                   .capacity = usage.capacity,
                   .capacity_flag = usage.flag},
           .object = {.placement = compute.placement, .device = compute.device, .evictable = !compute.keep},
           .budget = store_.budget(compute.placement, compute.device),
           .owner = request.peer.uid,
           .source = request.fd});
  const bool has_deadline = !compute.prefetch && compute.room_wait_ns != 0;
  const Requester requester{++arrivals_, request.header.table, request.header.ticket, compute.prefetch,
                            has_deadline ? now_ns() + std::min(compute.room_wait_ns, kForever) : 0};
  hashing_.post(
      [task, recipe, probed = probed_.list(), cancelled = unidentified_[request.connection].get_token()] {
        identify(*task, recipe, probed, cancelled);
      },
      [this, task, requester, connection = request.connection](const auto& failure) {
        unidentified_.erase(connection);
        connections_.attempt(connection, [&] {
          if (failure) std::rethrow_exception(failure);
          // If the request is refused, its media is let go before its sender hears.
          if (connections_.is_open(connection))
            identified(connection, requester, std::make_shared<Task>(std::move(*task)));
        });
      });
}

void Features::identified(uint64_t connection, const Requester& requester,
                          const std::shared_ptr<Task>& wanted) {
  const std::string& key = wanted->object.key;
  if (wanted->kind->is_probe) probed_.add(*wanted);
  if (const auto id = cached(*wanted)) {
    store_.registry().change(Counter::kCacheHits, 1);
    return answer(connection, requester, key, id);
  }
  const std::shared_ptr<Task> task = tasks_.contains(key) ? tasks_.at(key) : wanted;
  const bool is_first_prefetch = requester.is_prefetch && !task->prefetched;
  if (is_first_prefetch && task->source) media_limits_.add_prefetch(*task);
  task->prefetched |= requester.is_prefetch;
  task->object.evictable &= wanted->object.evictable;
  tasks_[key] = task;
  if (task == wanted && disk_.may_have(*task)) {
    task->stage = Task::Stage::kOnDisk;  // and it is not known yet whether this is a hit
  } else {
    store_.registry().change(task == wanted ? Counter::kCacheMisses : Counter::kCacheHits, 1);
  }

  if (is_first_prefetch) join(task, kPrefetchNumberBit | requester.arrival, requester);
  if (!requester.is_prefetch) join(task, connection, requester);
  dispatch();
  if (requester.is_prefetch) answer(connection, requester, key, std::nullopt);
}

void Features::join(const std::shared_ptr<Task>& task, uint64_t number, const Requester& requester) {
  task->requesters.emplace(number, requester);
  waits_for_[number] = task.get();
  queue_.join(*task, requester);
  if (task->stage == Task::Stage::kOnDisk) disk_.join(task, requester);
  if (task->stage == Task::Stage::kWaitingForRoom) results_.ask_for_room(task, number);
}

void Features::leave(Task& task, uint64_t number) {
  waits_for_.erase(number);
  store_.admission().cancel(number);
  queue_.leave(task, task.requesters.extract(number).mapped());
}

void Features::cancel(uint64_t connection) {
  if (const auto found = unidentified_.find(connection); found != unidentified_.end())
    found->second.request_stop();
  const auto found = waits_for_.find(connection);
  if (found == waits_for_.end()) return;
  Task& task = *found->second;
  leave(task, connection);
  const bool must_finish = task.stage == Task::Stage::kRunning || task.stage == Task::Stage::kCopying;
  if (task.requesters.empty() && !must_finish) drop(task);
  dispatch();
}

void Features::looked_up(const std::shared_ptr<Task>& task) {
  const auto& found = task->on_disk.description;
  // Of one that is too large, the worker says so.
  if (!found || lay_out(found->tensors, Kind::kTensors).bytes > task->job.capacity)
    return compute_instead(*task);
  task->object.meta = found->meta;
  task->object.tensors = found->tensors;
  task->fill_from_disk = disk_.fill_for(*task);
  results_.ask_for_room(task);
}

void Features::unread(Task& task) {
  task.on_disk.description.reset();
  task.fill_from_disk = nullptr;
  if (task.requesters.empty()) {
    drop(task);
  } else if (task.on_disk.is_recalled) {
    disk_.look_again(tasks_.at(task.object.key));
  } else {
    compute_instead(task);
  }
  dispatch();
}

void Features::compute_instead(Task& task) {
  disk_.leave(task);
  task.on_disk.description.reset();
  store_.registry().change(Counter::kCacheMisses, 1);
  queue_.enqueue(task);
}

void Features::computed(Task& task, const JobOutcome& outcome) {
  release_source(task);
  const Error* failure = std::get_if<Error>(&outcome);
  if (failure != nullptr && task.requesters.empty()) return drop(task);
  try {
    if (failure != nullptr) throw Error(*failure);
    Results::accept(task, std::get<JobResult>(outcome));
  } catch (const Error&) {
    return finished(task, std::current_exception());
  }
  result_bytes_ += task.result_bytes;
  disk_.computed(task, std::get<JobResult>(outcome));
  const std::shared_ptr<Task> shared = tasks_.at(task.object.key);
  // It was finished before it could be stopped, and whoever asks again should find it.
  if (task.requesters.empty()) {
    const Requester nobody{.arrival = ++arrivals_, .is_prefetch = true};
    join(shared, kPrefetchNumberBit | nobody.arrival, nobody);
  }
  results_.ask_for_room(shared);
}

void Features::refused(Task& task, uint64_t number, const std::exception_ptr& failure) {
  if (task.requesters.size() == 1) {
    finished(task, failure);
  } else {
    leave(task, number);
    connections_.refuse(number, failure);
  }
  dispatch();
}

void Features::finished(Task& task, const std::exception_ptr& failure) {
  const auto id = failure ? std::nullopt : cached(task);
  if (task.fill_from_disk && !failure) store_.registry().change(Counter::kCacheHits, 1);
  const auto requesters = task.requesters;
  for (const auto& [number, requester] : requesters) leave(task, number);
  if (failure) {
    store_.registry().change(Counter::kFailedJobs, 1);
    try {
      std::rethrow_exception(failure);
    } catch (const std::exception& error) {
      spdlog::warn("{} request of user {} failed: {}", task.job.kind, task.owner, printable(error.what()));
    }
  }
  const std::string key = task.object.key;
  drop(task);
  for (const auto& [number, requester] : requesters) {
    if (failure) {
      connections_.refuse(number, failure);
    } else if (!requester.is_prefetch) {
      answer(number, requester, key, id);
    }
  }
}

std::optional<uint64_t> Features::cached(const Task& task) {
  const auto id = store_.sealed_id(task.object.key);
  if (id && !task.object.evictable) store_.keep(*id);
  return id;
}

void Features::answer(uint64_t connection, const Requester& requester, const std::string& key,
                      std::optional<uint64_t> id) {
  if (id) store_.shield(*id, requester.table, requester.ticket);
  connections_.reply(connection, {id.value_or(0), key});
}

void Features::release_source(Task& task) {
  if (task.source && task.prefetched) media_limits_.remove_prefetch(task);
  task.source.reset();
}

void Features::drop(Task& task) {
  disk_.leave(task);
  disk_.keep(task);
  release_source(task);
  result_bytes_ -= task.result_bytes;
  task.result.reset();
  task.stage = Task::Stage::kOver;
  tasks_.erase(std::string(task.object.key));
}

void Features::dispatch() {
  disk_.dispatch();
  queue_.dispatch(result_bytes_);
  const size_t queued = disk_.queued() + queue_.queued();
  const Registry& registry = store_.registry();
  registry.set(Counter::kJobsQueued, queued);
  registry.set(Counter::kJobsRunning, tasks_.size() - queued);
  registry.set(Counter::kPrefetchedMediaBytes, media_limits_.prefetched_bytes());
  registry.set(Counter::kResultBytes, result_bytes_);
}

}  // namespace shmt
