#include "daemon/features/results.hpp"

#include "libshm/base/user_text.hpp"
#include "libshm/format/meta.hpp"

namespace shmt {
namespace {

template <typename Kind>
bool is_error(const std::exception_ptr& failure, shmt_status status) {
  try {
    if (failure) std::rethrow_exception(failure);
    return false;
  } catch (const Kind& error) {
    return error.status() == status;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

void Results::accept(Task& task, const JobResult& result) {
  try {
    const uint64_t bytes = lay_out(result.tensors, Kind::kTensors).bytes;
    if (bytes > task.job.capacity)
      fail(SHMT_INVALID_ARGUMENT, "its {} are more than its buffer", human_bytes(bytes));
    task.object.meta = checked_meta(result.meta);
    task.object.tensors = result.tensors;
    task.result_bytes = bytes;
  } catch (const Error& error) {
    fail(SHMT_BAD_MEDIA, "the worker's result for this file is not valid: {}", error.what());
  }
}

void Results::ask_for_room(const TaskPointer& task) {
  task->stage = Task::Stage::kWaitingForRoom;
  for (const auto& [number, requester] : std::map(task->requesters)) {
    if (task->stage == Task::Stage::kWaitingForRoom) ask_for_room(task, number);
  }
}

void Results::ask_for_room(const TaskPointer& task, uint64_t number) {
  const uint64_t deadline_ns = task->requesters.at(number).room_deadline_ns;
  sweeper_.admit(
      {.number = number,
       .budget = task->budget,
       .deadline_ns = deadline_ns != 0 ? deadline_ns : now_ns() + kSecond,
       .waits_while_room_comes = deadline_ns == 0,
       .attempt = [this, task](Turn turn) { store(task, turn); },
       .refuse = [this, task, number](const auto& failure) { handlers_.refused(*task, number, failure); }});
}

void Results::store(const TaskPointer& task, Turn turn) {
  const auto copied = [this, task](const std::exception_ptr& failure) {
    if (is_error<FillWithdrawn>(failure, SHMT_UNAVAILABLE)) return handlers_.unread(*task);
    // A remove that was meant for an earlier result under the key is no reason to fail this one.
    if (is_error<Error>(failure, SHMT_ABORTED) && !task->requesters.empty()) return ask_for_room(task);
    handlers_.finished(*task, failure);
  };
  const auto copy = [this, buffer = task->result, bytes = task->result_bytes](const DraftWriter& writer,
                                                                              Executor::Done done) {
    copying_.post([=] { writer(buffer->get(), 0, bytes); }, std::move(done));
  };
  store_.create_by(task->fill_from_disk ? task->fill_from_disk : copy, task->object, task->owner, turn,
                   copied);
  if (task->stage != Task::Stage::kWaitingForRoom) return;  // it has failed already
  task->stage = Task::Stage::kCopying;
  for (const auto& [number, requester] : task->requesters) store_.admission().cancel(number);
}

}  // namespace shmt
