#include "daemon/features/disk_results.hpp"

namespace shmt {
namespace {

constexpr size_t kPrefetchesAtOnce = 4;
// What a read is taken to cost, beside a nanosecond for each byte.
constexpr uint64_t kFileCostNs = 3 * kMillisecond;

}  // namespace

void DiskResults::ask_for_decoders() {
  if (disk_ == nullptr) return;
  workers_.run(VersionsJob{}, [this](const JobOutcome& outcome) {
    is_asking_ = false;
    if (const auto* result = std::get_if<JobResult>(&outcome)) decoders_ = result->decoders;
  });
  is_asking_ = true;
}

void DiskResults::join(const TaskPointer& task, const Requester& requester) {
  if (started_.contains(task.get()) || std::ranges::count(waited_for_, task) > 0) return;
  if (!requester.is_prefetch) std::erase(prefetched_, task);
  (requester.is_prefetch ? prefetched_ : waited_for_).push_back(task);
}

void DiskResults::dispatch() {
  while (!is_asking_) {
    const bool prefetch_may_start = !prefetched_.empty() && started_.size() < kPrefetchesAtOnce;
    if (waited_for_.empty() && !prefetch_may_start) return;
    std::deque<TaskPointer>& queue = waited_for_.empty() ? prefetched_ : waited_for_;
    const TaskPointer task = queue.front();
    queue.pop_front();
    look_up(task);
  }
}

void DiskResults::look_up(const TaskPointer& task) {
  if (decoders_.empty() || disk_->is_hung()) return handlers_.looked_up(task);
  DiskEntry wanted{task->job.identity, task->job.canonical_recipe, decoders_, task->on_disk.content};
  if (const auto former = task->recipe.former()) wanted.former_recipe = former->canonical_text();
  disk_->find(wanted, task->source, started_[task.get()].get_token(), [this, task](const DiskEntry& entry) {
    if (task->stage != Task::Stage::kOnDisk) return;
    task->on_disk = entry;
    handlers_.looked_up(task);
    handlers_.changed();
  });
}

void DiskResults::leave(const Task& task) {
  if (const auto started = started_.extract(&task)) {
    started.mapped().request_stop();
  } else if (task.stage == Task::Stage::kOnDisk) {
    std::erase_if(waited_for_, [&](const TaskPointer& each) { return each.get() == &task; });
  }
}

void DiskResults::computed(Task& task, const JobResult& result) {
  decoders_ = result.decoders;
  // The source had one identity from before its hash until after its decoding. A wrong name would spoil the
  // folder for every node, so a memo is not enough.
  const bool is_named =
      !task.on_disk.content.empty() && !task.on_disk.is_recalled && result.source_was_as_identified;
  if (!is_named || !(task.kind->is_slow || result.cpu_ns > kFileCostNs + task.finished->layout().bytes))
    return;
  task.on_disk.is_former = false;
  task.on_disk.decoders = result.decoders;
  task.on_disk.description = {task.object.contents.meta, task.object.contents.tensors};
}

void DiskResults::keep(const Task& task) {
  if (task.finished && task.on_disk.description) disk_->write(task.on_disk, task.finished, task.result);
}

}  // namespace shmt
