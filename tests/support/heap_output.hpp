#pragma once

#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

#include "features/output.hpp"

namespace shmt {

// Buffers of exactly the size asked for and full of junk, so that a stray or a missing write shows.
class HeapOutput : public Output {
 public:
  explicit HeapOutput(int cores = 1) : cores_(cores) {}

  std::vector<std::byte*> allocate(const std::vector<TensorSpec>& tensors) override {
    specs = tensors;
    buffers.clear();
    std::vector<std::byte*> pointers;
    for (const TensorSpec& spec : specs) {
      void* memory = nullptr;
      if (posix_memalign(&memory, 64, spec.nbytes()) != 0) throw std::bad_alloc();
      std::memset(memory, 0x7f, spec.nbytes());
      pointers.push_back(buffers.emplace_back(static_cast<std::byte*>(memory), &std::free).get());
    }
    return pointers;
  }

  int cores() const override { return cores_; }

  std::vector<TensorSpec> specs;
  std::vector<std::unique_ptr<std::byte, void (*)(void*)>> buffers;

 private:
  int cores_;
};

}  // namespace shmt
