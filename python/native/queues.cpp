#include "python/native/queues.hpp"

#include <nanobind/stl/string.h>

#include <shmtensor/watcher.hpp>
#include "python/native/content.hpp"
#include "python/native/views.hpp"

namespace shmtensor::python {
namespace {

// It derives from OwnedObject so that, in Python, a message has an object's methods.
struct OwnedMessage : OwnedObject {
  explicit OwnedMessage(const Message& claimed) : OwnedObject(claimed, false), message(claimed) {}

  Message message;
};

// False, with nothing done, if the tensors have to be made a Content first.
bool put_message(const Queue& queue, nb::handle tensors, std::string meta, nb::handle timeout) {
  Content arrays;
  const Content* content = arrays.read(tensors);
  if (content == nullptr) return false;
  const MessageOptions options{std::move(meta), seconds_of(timeout, "timeout", kForever),
                               content->cuda_stream, content->nesting};
  without_gil_if(options.timeout != 0 || content->nbytes() >= kSmallCopy,
                 [&] { queue.put(content->tensors, options); });
  return true;
}

OwnedMessage get_message(const Queue& queue, nb::handle timeout) {
  const double seconds = seconds_of(timeout, "timeout", kForever);
  return OwnedMessage(without_gil_if(seconds != 0, [&] { return queue.get(seconds); }));
}

nb::dict queue_stats(const Queue& queue) {
  const shmt_queue_figures figures = queue.stats();
  nb::dict stats;
  stats["depth"] = figures.depth;
  stats["claimed"] = figures.claimed;
  stats["dropped"] = figures.dropped;
  stats["failing"] = figures.failing;
  stats["oldest_age"] = figures.oldest_age;
  return stats;
}

// As (watch, whether the writer gave up). A few at a time, so that the loop gets to other work.
nb::list next_events(const Watcher& watcher) {
  nb::list events;
  for (int count = 0; count < 128; ++count) {
    const auto event = watcher.next();
    if (!event) break;
    events.append(nb::make_tuple(event->watch, event->status == SHMT_ABORTED));
  }
  return events;
}

}  // namespace

void bind_queues(nb::module_& module) {
  nb::class_<OwnedMessage, OwnedObject>(module, "Message")
      .def("ack", [](const OwnedMessage& owned) { owned.message.ack(); })
      .def("give_back", [](const OwnedMessage& owned) { owned.message.give_back(); })
      .def_prop_ro("deliveries", [](const OwnedMessage& owned) { return owned.message.deliveries(); });

  nb::class_<Queue>(module, "Queue")
      .def("put", &put_message, any(), any(), any())
      .def("get", &get_message, any())
      .def("stats", &queue_stats);

  nb::class_<Watcher>(module, "Watcher")
      .def(nb::init())
      .def("fileno", &Watcher::fd)
      .def("events", &next_events)
      .def("cancel", &Watcher::cancel)
      .def(
          "key",
          [](const Watcher& watcher, const Client& client, nb::handle key, bool streams_too) {
            return watcher.watch_key(client, text_of(key, "the key"), streams_too);
          },
          nb::arg(), any(), nb::arg())
      .def("rows", &Watcher::watch_rows)
      .def("messages", &Watcher::watch_messages);
}

}  // namespace shmtensor::python
