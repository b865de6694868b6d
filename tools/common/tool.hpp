// What the small tools share: the command line, --socket, error messages and exit statuses.
// CLI11 stays behind this class, because it takes long to compile.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "libshm/base/error.hpp"

namespace CLI {
class App;
}

namespace shmt {

// A command line that parses but makes no sense.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Tool {
 public:
  Tool(const std::string& name, const std::string& description, const std::string& examples);
  ~Tool();

  void flag(const std::string& names, bool& value, const std::string& help);
  // A name with no dash is positional.
  void option(const std::string& names, const std::string& type, std::string& value, const std::string& help);
  void option(const std::string& names, const std::string& type, double& value, const std::string& help);
  void option(const std::string& names, const std::string& type, std::optional<double>& value,
              const std::string& help);
  void option(const std::string& names, const std::string& type, std::vector<std::string>& values,
              const std::string& help);

  // Parses the command line, runs `body`, and returns the exit status.
  int run(int argc, char** argv, const std::function<void()>& body);
  // Reports an error that need not stop the tool. The first one decides the exit status.
  void report(shmt_status status, const std::string& message);

  // Empty for the default.
  const std::string& socket() const { return socket_; }

 private:
  std::unique_ptr<CLI::App> app_;
  std::string socket_;
  int status_ = 0;
};

}  // namespace shmt
