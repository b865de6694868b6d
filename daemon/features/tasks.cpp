#include "daemon/features/tasks.hpp"

#include <spdlog/spdlog.h>

#include "daemon/features/result_copy.hpp"
#include "daemon/sockets/closing.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/media_limits.hpp"
#include "libshm/format/meta.hpp"

namespace shmt {
namespace {

using Stage = Task::Stage;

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

// A result that is outdated stays until a new one replaces it.
bool has_result(const Store& store, const Recipe& recipe, const std::string& key) {
  const Registry& registry = store.registry();
  const auto id = store.sealed_id(key);
  return id && recipe.accepts(registry.record(registry.entry(*id)).meta());
}

// If only the recipe's former key has a result, the task takes that key.
bool find_result(const Store& store, Task& task) {
  if (has_result(store, task.recipe, task.object.key)) return true;
  const std::optional<Recipe> former = task.recipe.former();
  if (!former || !has_result(store, *former, task.key_for(*former))) return false;
  task.object.key = task.key_for(*former);
  return true;
}

// The worker has read a stranger's file, so nothing that it says is believed.
void accept_result(Task& task, const JobResult& result) {
  try {
    auto finished = std::make_shared<const FinishedResult>(task.recipe, result.tensors);
    if (const uint64_t bytes = finished->layout().bytes; bytes > task.job.capacity)
      fail(SHMT_INVALID_ARGUMENT, "its {} are more than its buffer", human_bytes(bytes));
    task.object.contents = {finished->tensors(), std::string(checked_meta(result.meta))};
    task.result_bytes = finished->handed_layout().bytes;
    task.finished = std::move(finished);
  } catch (const Error& error) {
    fail(SHMT_BAD_MEDIA, "the worker's result for this file is not valid: {}", error.what());
  }
}

// A prefetch offers none, because nothing would count what it holds.
void offer_source(Task& task, const Task& same, const Requester& requester) {
  if (!task.source || requester.is_prefetch || content_named_by(same.job.identity).empty()) return;
  task.spare_source = same.source;
  task.spare_identity = same.job.identity;
}

bool use_spare_source(Task& task, const Error& failure) {
  if (!task.spare_source || failure.what() != kSourceChanged) return false;
  task.source = std::exchange(task.spare_source, nullptr);
  task.job.identity = task.spare_identity;
  return true;
}

}  // namespace

Tasks::Tasks(EventLoop& loop, const Executors& executors, Connections& connections, Store& store,
             Sweeper& sweeper, const WorkerLimits& limits)
    : copying_(executors.copying),
      connections_(connections),
      store_(store),
      sweeper_(sweeper),
      workers_(limits),
      workers_watch_(loop, workers_.fd(),
                     [this] {
                       workers_.attend();
                       dispatch();
                     }),
      queue_(workers_, buffer_rules(store, limits, executors.closing), backlog_limit(store),
             std::bind_front(&Tasks::computed, this)),
      media_limits_(host_capacity(store)),
      disk_(executors.disk, workers_, {std::bind_front(&Tasks::looked_up, this), [this] { dispatch(); }}) {}

void Tasks::warm_up() {
  workers_.keep_one_idle();
  disk_.ask_for_decoders();
}

bool Tasks::answer_from_cache(uint64_t connection, const Requester& requester, Task& wanted) {
  const auto id = find_result(store_, wanted) ? cached(wanted) : std::nullopt;
  if (!id) return false;
  store_.registry().change(Counter::kCacheHits, 1);
  answer(connection, requester, wanted.object.key, id);
  return true;
}

void Tasks::request(uint64_t connection, const Requester& requester, const TaskPointer& wanted) {
  if (answer_from_cache(connection, requester, *wanted)) return;
  const std::string& key = wanted->object.key;
  const TaskPointer task = tasks_.contains(key) ? tasks_.at(key) : wanted;
  const bool is_first_prefetch = requester.is_prefetch && !task->prefetched;
  if (is_first_prefetch && task->source) media_limits_.add_prefetch(*task);
  task->prefetched |= requester.is_prefetch;
  task->object.evictable &= wanted->object.evictable;
  tasks_[key] = task;
  if (task != wanted) {
    offer_source(*task, *wanted, requester);
    store_.registry().change(Counter::kCacheHits, 1);
  } else if (disk_.may_have(*task)) {
    move(*task, Stage::kOnDisk);
  } else {
    compute(*task);
  }
  if (is_first_prefetch) join(*task, kPrefetchNumberBit | ++prefetches_, requester);
  if (!requester.is_prefetch) join(*task, connection, requester);
  dispatch();
  if (requester.is_prefetch) answer(connection, requester, key, std::nullopt);
}

void Tasks::cancel(uint64_t connection) {
  const auto found = waits_for_.find(connection);
  if (found == waits_for_.end()) return;
  Task& task = *found->second;
  leave(task, connection);
  const bool must_finish = task.stage == Stage::kRunning || task.stage == Stage::kCopying;
  if (task.requesters.empty() && !must_finish) drop(task);
  dispatch();
}

void Tasks::move(Task& task, Stage stage) {
  const TaskPointer alive = tasks_.at(task.object.key);
  for (const auto& [number, requester] : task.requesters) leave_stage(task, number, requester);
  queued_ += (stage == Stage::kQueued ? 1 : 0) - (task.stage == Stage::kQueued ? 1 : 0);
  task.stage = stage;
  // A requester that finds room at once moves the task on.
  for (const auto& [number, requester] : std::map(task.requesters)) {
    if (task.stage == stage) enter_stage(task, number, requester);
  }
}

void Tasks::enter_stage(Task& task, uint64_t number, const Requester& requester) {
  if (task.stage == Stage::kOnDisk) disk_.join(tasks_.at(task.object.key), requester);
  if (task.stage == Stage::kQueued) queue_.add(task, requester);
  if (task.stage == Stage::kWaitingForRoom) ask_for_room(tasks_.at(task.object.key), number, requester);
}

void Tasks::leave_stage(Task& task, uint64_t number, const Requester& requester) {
  if (task.stage == Stage::kQueued) queue_.remove(task, requester);
  if (task.stage == Stage::kWaitingForRoom) store_.admission().cancel(number);
}

void Tasks::join(Task& task, uint64_t number, const Requester& requester) {
  task.requesters.emplace(number, requester);
  waits_for_[number] = &task;
  if (task.job_number != 0) workers_.set_wanted(task.job_number, true);
  enter_stage(task, number, requester);
}

void Tasks::leave(Task& task, uint64_t number) {
  waits_for_.erase(number);
  leave_stage(task, number, task.requesters.extract(number).mapped());
  if (task.job_number != 0 && task.requesters.empty()) workers_.set_wanted(task.job_number, false);
}

void Tasks::dispatch() {
  disk_.dispatch();
  while (Task* task = queue_.next(result_bytes_)) {
    move(*task, Stage::kRunning);
    queue_.start(*task, queued_);
  }
  queue_.replace_idle_worker();
  const size_t queued = disk_.queued() + queued_;
  const Registry& registry = store_.registry();
  registry.set(Counter::kJobsQueued, queued);
  registry.set(Counter::kJobsRunning, tasks_.size() - queued);
  registry.set(Counter::kPrefetchedMediaBytes, media_limits_.prefetched_bytes());
  registry.set(Counter::kResultBytes, result_bytes_);
}

void Tasks::looked_up(const TaskPointer& task) {
  const auto& found = task->on_disk.description;
  const std::optional<Recipe> former = task->on_disk.is_former ? task->recipe.former() : std::nullopt;
  if (found && !(former ? *former : task->recipe).accepts(found->meta)) {
    task->on_disk.description.reset();
    // To write a new one in its place takes the source's own hash, and no memo.
    return task->on_disk.is_recalled ? disk_.look_up(task) : compute(*task);
  }
  // One that is too large goes to a worker too, which says so.
  if (!found || lay_out(found->tensors, Kind::kTensors).bytes > task->job.capacity) return compute(*task);
  task->object.contents = {found->tensors, found->meta};
  task->fill_from_disk = disk_.fill_for(*task);
  move(*task, Stage::kWaitingForRoom);
}

void Tasks::compute(Task& task) {
  disk_.leave(task);
  task.on_disk.description.reset();
  store_.registry().change(Counter::kCacheMisses, 1);
  move(task, Stage::kQueued);
}

void Tasks::computed(Task& task, const JobOutcome& outcome) {
  const Error* failure = std::get_if<Error>(&outcome);
  if (failure != nullptr && !task.requesters.empty() && use_spare_source(task, *failure))
    return move(task, Stage::kQueued);
  release_source(task);
  if (failure != nullptr && task.requesters.empty()) return drop(task);
  try {
    if (failure != nullptr) throw Error(*failure);
    accept_result(task, std::get<JobResult>(outcome));
  } catch (const Error&) {
    return finish(task, std::current_exception());
  }
  result_bytes_ += task.result_bytes;
  disk_.computed(task, std::get<JobResult>(outcome));
  // It was finished before it could be stopped, and whoever asks again should find it.
  if (task.requesters.empty()) join(task, kPrefetchNumberBit | ++prefetches_, {.is_prefetch = true});
  move(task, Stage::kWaitingForRoom);
}

// Each requester waits for room in its own right, and the first that gets it does so for all.
void Tasks::ask_for_room(const TaskPointer& task, uint64_t number, const Requester& requester) {
  const auto refuse = [this, task, number](const std::exception_ptr& failure) {
    if (task->requesters.size() == 1) {
      finish(*task, failure);
    } else {
      leave(*task, number);
      connections_.refuse(number, failure);
    }
    dispatch();
  };
  const uint64_t deadline_ns = requester.room_deadline_ns;
  sweeper_.admit({.number = number,
                  .budget = task->budget,
                  .deadline_ns = deadline_ns != 0 ? deadline_ns : now_ns() + kSecond,
                  .waits_while_room_comes = deadline_ns == 0,
                  .attempt = [this, task](Turn turn) { start_copy(task, turn); },
                  .refuse = refuse});
}

void Tasks::start_copy(const TaskPointer& task, Turn turn) {
  const Sender daemon = Sender::daemon_for(task->owner);
  const uint64_t id = store_.reservations().reserve(task->object, task->place, daemon, turn);
  move(*task, Stage::kCopying);
  const auto from_buffer = [this, buffer = task->result, result = task->finished](const DraftWriter& writer,
                                                                                  Executor::Done done) {
    const unsigned cores = workers_.spare_cores(queued_);
    copying_.post([=] { fill_draft(writer, *result, buffer->get(), cores); }, std::move(done));
  };
  store_.reservations().fill_and_publish(id, task->object.rule, daemon,
                                         task->fill_from_disk ? task->fill_from_disk : from_buffer,
                                         [this, task](const auto& failure) {
                                           copied(task, failure);
                                           dispatch();
                                         });
}

void Tasks::copied(const TaskPointer& task, const std::exception_ptr& failure) {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const NotFilled&) {
    task->on_disk.description.reset();
    task->fill_from_disk = nullptr;
    if (task->requesters.empty()) return drop(*task);
    if (!task->on_disk.is_recalled) return compute(*task);
    move(*task, Stage::kOnDisk);
    return disk_.look_up(task);
  } catch (const Error& error) {
    // A remove that was meant for an earlier result under the key is no reason to fail this one.
    if (error.status() == SHMT_ABORTED && !task->requesters.empty())
      return move(*task, Stage::kWaitingForRoom);
  } catch (const std::exception&) {
    // It fails its requesters, like any other.
  }
  finish(*task, failure);
}

void Tasks::finish(Task& task, const std::exception_ptr& failure) {
  const auto id = failure ? std::nullopt : cached(task);
  if (task.fill_from_disk && !failure) store_.registry().change(Counter::kCacheHits, 1);
  const auto requesters = task.requesters;
  for (const auto& [number, requester] : requesters) leave(task, number);
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    store_.registry().change(Counter::kFailedJobs, 1);
    spdlog::warn("{} request of user {} failed: {}", task.job.kind, task.owner, printable(error.what()));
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

void Tasks::drop(Task& task) {
  disk_.leave(task);
  disk_.keep(task);
  release_source(task);
  result_bytes_ -= task.result_bytes;
  task.result.reset();
  move(task, Stage::kOver);
  tasks_.erase(std::string(task.object.key));
}

std::optional<uint64_t> Tasks::cached(const Task& task) {
  const auto id = store_.sealed_id(task.object.key);
  if (id && !task.object.evictable) store_.keep(*id);
  return id;
}

void Tasks::answer(uint64_t connection, const Requester& requester, const std::string& key,
                   std::optional<uint64_t> id) {
  if (id) store_.shield(*id, requester.table, requester.ticket);
  connections_.reply(connection, {id.value_or(0), key});
}

void Tasks::release_source(Task& task) {
  if (task.source && task.prefetched) media_limits_.remove_prefetch(task);
  task.source.reset();
  task.spare_source.reset();
}

}  // namespace shmt
