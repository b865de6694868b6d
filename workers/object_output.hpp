// Has a computation write straight into an object. The worker is an ordinary client, so its draft is leased
// like any other, and stays safe if the daemon dies first.
#pragma once

#include <optional>

#include "features/output.hpp"
#include "libshm/client.hpp"
#include "libshm/draft.hpp"
#include "workers/job.hpp"

namespace shmt {

class ObjectOutput : public Output {
 public:
  ObjectOutput(Client& client, const ObjectJob& job) : client_(client), job_(job) {}

  std::vector<std::byte*> allocate(const std::vector<TensorSpec>& tensors) override;
  int cores() const override { return static_cast<int>(job_.cores); }

  void publish(std::string meta);

 private:
  Client& client_;
  const ObjectJob& job_;
  std::optional<Draft> draft_;
  // For a device object, which is computed in host memory first.
  Mapping staging_;
  std::vector<std::byte*> staged_;
};

}  // namespace shmt
