#include "python/native/views.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "python/native/arguments.hpp"
#include "python/native/arrays.hpp"
#include "python/native/sources.hpp"

namespace shmtensor::python {
namespace {

auto bytes_of(const Segment& segment) { return segment.bytes(); }
auto bytes_of(const Overlay& overlay) { return overlay.bytes(); }
template <typename T>
auto bytes_of(const Owned<T>& tensor) {
  return tensor->bytes();
}

// The buffer protocol, over the bytes of a view.
template <typename View>
const PyType_Slot* buffer_slots() {
  const getbufferproc get = [](PyObject* self, Py_buffer* buffer, int flags) {
    try {
      const auto bytes = bytes_of(*nb::inst_ptr<View>(self));
      constexpr bool kReadOnly = std::is_const_v<typename decltype(bytes)::element_type>;
      return PyBuffer_FillInfo(buffer, self, const_cast<std::byte*>(bytes.data()),
                               static_cast<Py_ssize_t>(bytes.size()), kReadOnly, flags);
    } catch (const Error& error) {
      PyErr_SetString(PyExc_BufferError, error.what());
      return -1;
    }
  };
  static const PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get)}, {0, nullptr}};
  return slots;
}

// Without the GIL, because the first use of a device pool makes a CUDA context and may ask the daemon.
DevicePointer device_pointer(const Owned<Tensor>& view) {
  return without_gil([&] { return view->cuda_view(view.stream); });
}
DevicePointer device_pointer(const Owned<DraftTensor>& view) {
  return without_gil([&] { return view->cuda_pointer(view.stream); });
}

template <typename T>
Owned<T> on_stream(const Owned<T>& view, uintptr_t handle, nb::handle stream) {
  Owned<T> bound = own(T(*view), view.parent);
  bound.stream = reinterpret_cast<void*>(handle);
  if (view.parent && !stream.is_none()) view.parent.attr("keep")(stream);
  return bound;
}

// A DLPack capsule of the bytes, which keeps the view alive. The flag for read-only is left out because torch
// ignores it.
template <typename T>
nb::ndarray<uint8_t> as_dlpack(const Owned<T>& view) {
  DevicePointer where;
  if (view->on_device()) {
    where = device_pointer(view);
  } else {
    where.address = const_cast<std::byte*>(view->bytes().data());
  }
  const int device_type = view->on_device() ? nb::device::cuda::value : nb::device::cpu::value;
  return {where.address,        {view->nbytes()}, nb::find(view), {},
          nb::dtype<uint8_t>(), device_type,      where.device};
}

// A DLPack tensor with the view's type and shape. A sealed one is marked read-only.
template <typename T, typename... Marks>
nb::ndarray<nb::array_api, Marks...> as_typed_dlpack(const Owned<T>& view, uint8_t code) {
  const nb::ndarray<uint8_t> bytes = as_dlpack(view);
  const std::vector<size_t> shape(view->shape().begin(), view->shape().end());
  const nb::dlpack::dtype dtype{code, static_cast<uint8_t>(8 * shmt_dtype_size(view->dtype())), 1};
  return {bytes.data(), shape.size(), shape.data(),        nb::find(view),
          nullptr,      dtype,        bytes.device_type(), bytes.device_id()};
}

template <typename T>
nb::object as_array(nb::handle self, nb::handle dtype, bool as_bytes) {
  const T& view = **nb::inst_ptr<Owned<T>>(self);
  if (view.on_device())
    throw InvalidArgument("NumPy cannot see device memory in place: take a copy, or use torch()");
  return as_bytes ? array_in_place(self, view.bytes(), view.byte_shape(), dtype)
                  : array_in_place(self, view.bytes(), view.shape(), dtype);
}

template <typename T>
nb::class_<Owned<T>> bind_tensor(nb::module_& module, const char* name) {
  using View = Owned<T>;
  return nb::class_<View>(module, name, nb::type_slots(buffer_slots<View>()))
      .def_prop_ro("name", [](const View& view) { return view->name(); })
      .def_prop_ro("dtype", [](const View& view) { return static_cast<int>(view->dtype()); })
      .def_prop_ro("shape", [](const View& view) { return as_tuple(view->shape()); })
      .def_prop_ro("byte_shape", [](const View& view) { return as_tuple(view->byte_shape()); })
      .def_prop_ro("nbytes", [](const View& view) { return view->nbytes(); })
      .def_prop_ro("on_device", [](const View& view) { return view->on_device(); })
      .def("array", &as_array<T>)
      .def("on_stream", &on_stream<T>, nb::arg(), any())
      .def("device_address",
           [](const View& view) { return reinterpret_cast<uintptr_t>(device_pointer(view).address); })
      .def("dlpack", &as_dlpack<T>);
}

void copy_into(const Owned<Tensor>& view, nb::handle target, size_t capacity, bool on_device,
               uintptr_t stream) {
  const Memory memory(target, capacity, Memory::kWritable);
  const auto copy = [&] {
    if (on_device) {
      view->copy_to_device(memory.data(), memory.size(), reinterpret_cast<void*>(stream));
    } else {
      view->copy_to(memory.data(), memory.size());
    }
  };
  without_gil_if(view->nbytes() >= kSmallCopy || on_device || view->on_device(), copy);
}

// The common case of as_array(), which needs no dtype from Python. Else None.
nb::object as_plain_array(nb::pointer_and_handle<Owned<Tensor>> self) {
  const Tensor& view = **self.p;
  const nb::object dtype = builtin_dtype(view.dtype());
  return dtype && !view.on_device() ? array_in_place(self.h, view.bytes(), view.shape(), dtype) : nb::none();
}

nb::object copy_as_array(const Owned<Tensor>& view, nb::handle dtype, bool as_bytes) {
  nb::object array = as_bytes ? empty_array(view->byte_shape(), dtype, view->nbytes())
                              : empty_array(view->shape(), dtype, view->nbytes());
  copy_into(view, array, 0, false, 0);
  return array;
}

nb::tuple describe(const Owned<Tensor>& view) {
  const shmt_descriptor where = view->descriptor();
  return nb::make_tuple(nb::str(where.shm_name), where.offset,
                        nb::bytes(where.cuda_ipc_handle, sizeof where.cuda_ipc_handle),
                        nb::str(where.cuda_device_uuid), where.cuda_pool_id, where.cuda_pool_nbytes);
}

}  // namespace

nb::tuple as_tuple(std::span<const int64_t> shape) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(static_cast<Py_ssize_t>(shape.size())));
  for (size_t i = 0; i < shape.size(); ++i) {
    PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(i), PyLong_FromLongLong(shape[i]));
  }
  return tuple;
}

void bind_views(nb::module_& module) {
  bind_tensor<Tensor>(module, "Tensor")
      .def_prop_ro("device", [](const Owned<Tensor>& view) { return view->descriptor().cuda_device; })
      .def("copy_into", &copy_into)
      .def("copy", &copy_as_array)
      .def("plain_array", &as_plain_array)
      .def("typed_dlpack", &as_typed_dlpack<Tensor, nb::ro>)
      .def("describe", &describe)
      .def("overlay", [](const Owned<Tensor>& view) { return view->overlay(); })
      .def("segment_name", [](const Owned<Tensor>& view) { return view->segment().first; });
  bind_tensor<DraftTensor>(module, "DraftTensor")
      .def_prop_ro("device", [](const Owned<DraftTensor>& view) { return device_pointer(view).device; })
      .def("typed_dlpack", &as_typed_dlpack<DraftTensor>);

  const nb::class_<Overlay> overlay(module, "Overlay", nb::type_slots(buffer_slots<Overlay>()));

  nb::class_<OwnedObject>(module, "Object")
      .def_prop_ro("key", [](const OwnedObject& object) { return object->key(); })
      .def_prop_ro("meta", [](const OwnedObject& object) { return object->meta(); })
      .def_prop_ro("nesting", [](const OwnedObject& object) { return object->nesting(); })
      .def_prop_ro("placement",
                   [](const OwnedObject& object) { return static_cast<int>(object->placement()); })
      .def("names",
           [](const OwnedObject& object) {
             nb::list names;
             for (size_t i = 0; i < object->size(); ++i) names.append(object->tensor(i).name());
             return names;
           })
      .def(
          "tensor",
          [](nb::pointer_and_handle<OwnedObject> object, nb::handle name) {
            return own((**object.p)[text_of(name, "a tensor's name")], object.h);
          },
          any())
      .def(
          "keep", [](const OwnedObject&, nb::handle) {}, nb::keep_alive<1, 2>());

  nb::class_<Draft>(module, "Draft")
      .def(
          "tensor",
          [](nb::pointer_and_handle<Draft> draft, nb::handle name) {
            return own((*draft.p)[text_of(name, "a tensor's name")], draft.h);
          },
          any())
      .def(
          "keep", [](const Draft&, nb::handle) {}, nb::keep_alive<1, 2>())
      .def("seal", [](Draft& draft) { without_gil([&] { draft.seal(); }); })
      .def("abort", [](Draft& draft) { without_gil([&] { draft.abort(); }); });

  nb::class_<Stream>(module, "Stream")
      .def("append",
           [](Stream& stream, nb::handle rows, size_t nbytes) {
             const Memory memory(rows, nbytes, Memory::kReadable);
             without_gil_if(memory.size() >= kSmallCopy,
                            [&] { stream.append(memory.data(), memory.size()); });
           })
      .def("end", [](Stream& stream) { without_gil([&] { stream.end(); }); })
      .def("release", [](Stream& stream) { without_gil([&] { stream = Stream(nullptr); }); });

  nb::class_<Follower>(module, "Follower")
      .def_prop_ro("meta", &Follower::meta)
      .def("next", [](Follower& follower, double timeout) {
        auto rows = without_gil_if(timeout != 0, [&] { return follower.next(timeout); });
        return rows ? nb::cast(own(std::move(*rows))) : nb::none();
      });

  nb::class_<Segment>(module, "Segment", nb::type_slots(buffer_slots<Segment>()))
      .def(
          "__init__",
          [](Segment* segment, nb::handle name, size_t bytes) {
            new (segment) Segment(text_of(name, "shm_name"), bytes);
          },
          any(), nb::arg())
      .def_static("exists", &Segment::exists)
      .def_static("read", [](const std::string& name, nb::handle target) {
        const Memory memory(target, 0, Memory::kWritable);
        without_gil([&] { Segment::read(name, memory.data(), memory.size()); });
      });
}

}  // namespace shmtensor::python
