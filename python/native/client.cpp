#include "python/native/client.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <shmtensor/client.hpp>

#include "python/native/sources.hpp"
#include "python/native/views.hpp"

namespace shmtensor::python {
namespace {

using Key = const std::string&;

std::string as_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// From (name, dtype, shape, ...).
TensorSpec to_spec(nb::handle fields) {
  return {nb::cast<std::string>(fields[0]), static_cast<shmt_dtype>(nb::cast<int>(fields[1])),
          nb::cast<Shape>(fields[2])};
}

// From (meta, ttl, timeout, evictable, placement, device).
PutOptions to_options(const nb::tuple& fields) {
  return {nb::cast<std::string>(fields[0]),
          nb::cast<double>(fields[1]),
          nb::cast<double>(fields[2]),
          nb::cast<bool>(fields[3]),
          static_cast<shmt_placement>(nb::cast<int>(fields[4])),
          nb::cast<int32_t>(fields[5])};
}

// Each tensor is (name, dtype, shape, memory, nbytes, on_device).
void put(const Client& client, Key key, const nb::list& tensors, const nb::tuple& settings,
         uintptr_t stream) {
  std::vector<TensorSpec> specs;
  std::deque<Memory> held;
  for (const nb::handle tensor : tensors) {
    const Memory& memory = held.emplace_back(tensor[3], nb::cast<size_t>(tensor[4]), Memory::kReadable);
    TensorSpec& spec = specs.emplace_back(to_spec(tensor));
    spec.data = memory.data();
    spec.nbytes = memory.size();
    spec.on_device = nb::cast<bool>(tensor[5]);
  }
  PutOptions options = to_options(settings);
  options.cuda_stream = reinterpret_cast<void*>(stream);
  without_gil([&] { client.put(key, specs, options); });
}

Draft create(const Client& client, Key key, const nb::list& tensors, const nb::tuple& settings) {
  std::vector<TensorSpec> specs;
  for (const nb::handle tensor : tensors) specs.push_back(to_spec(tensor));
  const PutOptions options = to_options(settings);
  return without_gil([&] { return client.create(key, specs, options); });
}

Stream create_stream(const Client& client, Key key, const Shape& row_shape, int dtype, int64_t max_rows,
                     const nb::tuple& settings) {
  const PutOptions options = to_options(settings);
  return without_gil([&] {
    return client.create_stream(key, row_shape, static_cast<shmt_dtype>(dtype), max_rows, options);
  });
}

// `source` is a path as bytes, a descriptor, or a memoryview of the content. No timeout makes it a prefetch.
nb::object compute(const Client& client, Key kind, nb::handle source, Key recipe, nb::handle timeout,
                   bool keep, int placement, int32_t device) {
  std::optional<Memory> content;
  if (PyMemoryView_Check(source.ptr())) content.emplace(source, 0, Memory::kReadable);
  const Media media = content                            ? Media::bytes(content->data(), content->size())
                      : nb::isinstance<nb::int_>(source) ? Media::descriptor(nb::cast<int>(source))
                                                         : Media(as_string(nb::cast<nb::bytes>(source)));
  ComputeOptions options{0, keep, static_cast<shmt_placement>(placement), device};
  if (timeout.is_none()) {
    without_gil([&] { client.prefetch(kind, media, recipe, options); });
    return nb::none();
  }
  options.timeout = nb::cast<double>(timeout);
  return nb::cast(own(without_gil([&] { return client.features(kind, media, recipe, options); })));
}

// Binds a method that takes and returns plain values, and may wait.
template <typename Result, typename... Arguments>
auto waiting(Result (Client::*method)(Arguments...) const) {
  return [method](const Client& client, Arguments... arguments) {
    return without_gil([&] { return (client.*method)(arguments...); });
  };
}

}  // namespace

void bind_client(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Client>(module, "Client")
      .def("__init__",
           [](Client* client, const nb::bytes& socket, double daemon_timeout) {
             const std::string path = as_string(socket);
             without_gil([&] { new (client) Client(path, daemon_timeout); });
           })
      .def_prop_ro("socket", [](const Client& client) { return nb::bytes(client.socket().data()); })
      .def("put", &put)
      .def("create", &create)
      .def("create_stream", &create_stream)
      .def("get",
           [](const Client& client, Key key, double timeout) {
             const auto get = [&] { return client.get(key, timeout); };
             return own(timeout == 0 ? with_gil(get) : without_gil(get));
           })
      .def("take", [](const Client& client, Key key,
                      double timeout) { return own(without_gil([&] { return client.take(key, timeout); })); })
      .def("compute", &compute, "kind"_a, "source"_a, "recipe"_a, "timeout"_a.none(), "keep"_a, "placement"_a,
           "device"_a)
      .def("contains",
           [](const Client& client, Key key) { return with_gil([&] { return client.contains(key); }); })
      .def("follow", waiting(&Client::follow))
      .def("remove", waiting(&Client::remove))
      .def("touch", waiting(&Client::touch))
      .def("keys", waiting(&Client::list))
      .def("stats", waiting(&Client::stats))
      .def("pin_pool", waiting(&Client::pin_pool));
}

}  // namespace shmtensor::python
