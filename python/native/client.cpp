#include "python/native/client.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <deque>

#include "python/native/content.hpp"
#include "python/native/views.hpp"

namespace shmtensor::python {
namespace {

using Value = nb::handle;

std::string as_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

std::optional<double> ttl_of(Value ttl) {
  return ttl.ptr() == Py_Ellipsis ? std::nullopt : std::optional(seconds_of(ttl, "ttl", kForever));
}

PutOptions to_options(std::string meta, Value ttl, Value timeout, Value evictable) {
  return {std::move(meta), ttl_of(ttl), seconds_of(timeout, "timeout", 0), truth_of(evictable)};
}

// False, with nothing done, if the tensors have to be made a Content first.
bool put(const Client& client, Value key, Value tensors, std::string meta, Value ttl, Value timeout,
         Value evictable, Value placement, Value overwrite) {
  const std::string name = text_of(key, "the key");
  Content arrays;
  const Content* content = arrays.read(tensors);
  if (content == nullptr) return false;
  PutOptions options = to_options(std::move(meta), ttl, timeout, evictable);
  options.device = content->device;
  set_placement(options, placement);
  options.nesting = content->nesting;
  options.cuda_stream = content->cuda_stream;
  options.overwrite = truth_of(overwrite);
  without_gil([&] { client.put(name, content->tensors, options); });
  return true;
}

Draft create(const Client& client, Value key, const nb::list& tensors, std::string meta, Value ttl,
             Value timeout, Value evictable, Value placement, Value overwrite, Value zero) {
  const std::string name = text_of(key, "the key");
  std::vector<TensorSpec> specs;
  for (const nb::handle tensor : tensors) specs.push_back(to_spec(tensor));
  PutOptions options = to_options(std::move(meta), ttl, timeout, evictable);
  set_placement(options, placement);
  options.overwrite = truth_of(overwrite);
  options.zero = truth_of(zero);
  return without_gil([&] { return client.create(name, specs, options); });
}

Stream create_stream(const Client& client, Value key, const Shape& row_shape, int dtype, Value max_rows,
                     std::string meta, Value ttl, Value timeout, Value evictable) {
  const std::string name = text_of(key, "the key");
  const int64_t rows = integer_of(max_rows, "max_rows");
  const PutOptions options = to_options(std::move(meta), ttl, timeout, evictable);
  return without_gil(
      [&] { return client.create_stream(name, row_shape, static_cast<shmt_dtype>(dtype), rows, options); });
}

// From _media.Source. `contents` keeps the memory that the result points to.
Media to_media(Value source, std::deque<Memory>& contents) {
  const nb::object given = source[0];
  if (nb::isinstance<nb::int_>(given)) return Media::descriptor(nb::cast<int>(given));
  if (nb::isinstance<nb::bytes>(given)) return {as_string(nb::cast<nb::bytes>(given))};
  if (nb::isinstance<nb::list>(given)) {
    std::vector<Media> images;
    for (const Value image : given) images.push_back(to_media(image, contents));
    return Media::images(std::move(images));
  }
  const Memory& memory = contents.emplace_back(given, 0, Memory::kReadable);
  if (const auto height = nb::cast<uint32_t>(source[4]); height > 0)
    return Media::pixels({static_cast<const uint8_t*>(memory.data()), memory.size()}, height,
                         nb::cast<uint32_t>(source[5]));
  const auto rate = nb::cast<uint32_t>(source[1]), channels = nb::cast<uint32_t>(source[2]);
  if (rate == 0) return Media::bytes(memory.data(), memory.size());
  if (nb::cast<bool>(source[3]))
    return Media::samples({static_cast<const int16_t*>(memory.data()), memory.size() / 2}, rate, channels);
  return Media::samples({static_cast<const float*>(memory.data()), memory.size() / 4}, rate, channels);
}

nb::object compute(const Client& client, Value kind, Value source, const std::string& recipe, bool prefetch,
                   Value timeout, Value keep, Value placement, Value key, Value ttl, Value overwrite) {
  const std::string kind_name = text_of(kind, "the kind");
  std::deque<Memory> contents;
  const Media media = to_media(source, contents);
  PutOptions put{.ttl = ttl_of(ttl)};
  set_placement(put, placement);
  ComputeOptions options{.timeout = seconds_of(timeout, "timeout", kForever),
                         .keep = truth_of(keep),
                         .placement = put.placement,
                         .device = put.device,
                         .ttl = put.ttl,
                         .overwrite = truth_of(overwrite)};
  if (!key.is_none()) options.key = text_of(key, "the key");
  if (!prefetch)
    return nb::cast(own(without_gil([&] { return client.features(kind_name, media, recipe, options); })));
  without_gil([&] { client.prefetch(kind_name, media, recipe, options); });
  return nb::none();
}

OwnedObject get(const Client& client, Value key, Value timeout) {
  const double seconds = seconds_of(timeout, "timeout", 0);
  const auto call = [&, name = text_of(key, "the key")] { return client.get(name, seconds); };
  return own(seconds == 0 ? with_gil(call) : without_gil(call));
}

// An Object, or the Draft that claims the key.
nb::object cache_get(const Client& client, Value key, double timeout) {
  auto found = without_gil([&, name = text_of(key, "the key")] { return client.cache_get(name, timeout); });
  if (auto* object = std::get_if<Object>(&found)) return nb::cast(own(std::move(*object)));
  return nb::cast(std::get<Draft>(std::move(found)));
}

void cache_put(const Client& client, Value key, const Content& content) {
  PutOptions options;
  options.cuda_stream = content.cuda_stream;
  without_gil([&, name = text_of(key, "the key")] { client.cache_put(name, content.tensors, options); });
}

OwnedObject take(const Client& client, Value key, Value timeout) {
  return own(without_gil([&, name = text_of(key, "the key"), seconds = seconds_of(timeout, "timeout", 0)] {
    return client.take(name, seconds);
  }));
}

OwnedObject fetch(const Client& client, Value node, Value key, Value timeout, bool is_take) {
  const std::string from = text_of(node, "the node"), name = text_of(key, "the key");
  const double seconds = seconds_of(timeout, "timeout", 0);
  return own(without_gil([&] {
    return is_take ? client.take_from(from, name, seconds) : client.get_from(from, name, seconds);
  }));
}

Follower follow(const Client& client, Value key, Value timeout, Value poll) {
  const double seconds = seconds_of(timeout, "timeout", 0);
  return without_gil([&, name = text_of(key, "the key"), spins = truth_of(poll)] {
    return client.follow(name, seconds, spins);
  });
}

Queue open_queue(const Client& client, Value name, uint64_t capacity, Value max_deliveries, Value timeout) {
  const int64_t deliveries = max_deliveries.is_none() ? 0 : integer_of(max_deliveries, "max_deliveries");
  if (!max_deliveries.is_none() && (deliveries < 1 || deliveries > UINT32_MAX))
    throw InvalidArgument("max_deliveries must be from 1 to 255");
  const QueueOptions options{capacity, static_cast<uint32_t>(deliveries), seconds_of(timeout, "timeout", 0)};
  return without_gil([&, text = text_of(name, "the name")] { return client.queue(text, options); });
}

void fail_key(const Client& client, Value key, Value reason, Value ttl) {
  const double seconds = seconds_of(ttl, "ttl", kForever);
  without_gil([&, name = text_of(key, "the key"), text = text_of(reason, "the reason")] {
    client.fail(name, text, seconds);
  });
}

void touch(const Client& client, Value key, Value ttl) {
  without_gil([&, name = text_of(key, "the key"), seconds = seconds_of(ttl, "ttl", kForever)] {
    client.touch(name, seconds);
  });
}

void tie_key(const Client& client, Value key) {
  without_gil([&, name = text_of(key, "the key")] { client.tie(name); });
}

}  // namespace

void bind_client(nb::module_& module) {
  nb::class_<Client>(module, "Client")
      .def(
          "__init__",
          [](Client* client, const nb::bytes& socket, Value daemon_timeout, bool starts) {
            const double seconds = seconds_of(daemon_timeout, "daemon_timeout", 0);
            const auto if_none = starts ? shmtensor::IfNoDaemon::kStart : shmtensor::IfNoDaemon::kFail;
            without_gil([&, path = as_string(socket)] { new (client) Client(path, seconds, if_none); });
          },
          any(), any(), any())
      .def_prop_ro("socket", [](const Client& client) { return nb::bytes(client.socket().data()); })
      .def("put", &put, any(), any(), any(), any(), any(), any(), any(), any())
      .def("create", &create, any(), any(), any(), any(), any(), any(), any(), any(), any())
      .def("create_stream", &create_stream, any(), any(), nb::arg(), any(), any(), any(), any(), any())
      .def("compute", &compute, any(), any(), any(), nb::arg(), any(), any(), any(), any(), any(), any())
      .def("get", &get, any(), any())
      .def("take", &take, any(), any())
      .def("cache_get", &cache_get, any(), nb::arg())
      .def("cache_put", &cache_put, any(), nb::arg())
      .def("fetch", &fetch, any(), any(), any(), nb::arg())
      .def("follow", &follow, any(), any(), any())
      .def("queue", &open_queue, any(), nb::arg(), any(), any())
      .def("fail", &fail_key, any(), any(), any())
      .def("touch", &touch, any(), any())
      .def("tie", &tie_key, any())
      .def(
          "contains",
          [](const Client& client, Value key) {
            return with_gil([&] { return client.contains(text_of(key, "the key")); });
          },
          any())
      .def(
          "remove",
          [](const Client& client, Value key) {
            without_gil([&, name = text_of(key, "the key")] { client.remove(name); });
          },
          any())
      .def(
          "keys",
          [](const Client& client, Value prefix) {
            return without_gil([&, text = text_of(prefix, "the prefix")] { return client.list(text); });
          },
          any())
      .def("stats", [](const Client& client) { return without_gil([&] { return client.stats(); }); })
      .def("keep_daemon_for",
           [](const Client& client, int64_t pid) { without_gil([&] { client.keep_daemon_for(pid); }); })
      .def("pin_pool", [](const Client& client) { without_gil([&] { client.pin_pool(); }); });
}

}  // namespace shmtensor::python
