#include "tools/common/tool.hpp"

#include <shmtensor/error.hpp>

#include "libshm/base/command_line.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

enum ExitStatus { kFailed = 1, kUsage = 2, kNotFound = 3, kUnavailable = 4 };

constexpr const char* kExitHelp =
    "\n\nExit status: 0 done; 1 failed; 2 wrong command line; 3 no such object or file,\n"
    "or a timeout; 4 no daemon.";

// CLI11 would read a key such as "[a,b]" as a list. A NUL, which no argument can hold, hides the last
// bracket.
std::string shielded(const std::string& word) { return word.ends_with(']') ? word + '\0' : word; }
std::string unshielded(const std::string& word) { return word.substr(0, word.find('\0')); }

}  // namespace

Tool::Tool(const std::string& name, const std::string& description, const std::string& examples)
    : app_(std::make_unique<CLI::App>(description, name)) {
  set_up_program(*app_, examples + kExitHelp);
  option("--socket", "PATH", socket_, "Default: SHMTENSOR_SOCKET, else your own\ndaemon, else the service");
}

Tool::~Tool() = default;

void Tool::flag(const std::string& names, bool& value, const std::string& help) {
  app_->add_flag(names, value, help);
}

void Tool::option(const std::string& names, const std::string& type, std::string& value,
                  const std::string& help) {
  app_->add_option(names, value, help)->type_name(type)->transform(unshielded);
}

void Tool::option(const std::string& names, const std::string& type, double& value, const std::string& help) {
  app_->add_option(names, value, help)->type_name(type);
}

void Tool::option(const std::string& names, const std::string& type, std::optional<double>& value,
                  const std::string& help) {
  app_->add_option(names, value, help)->type_name(type);
}

void Tool::option(const std::string& names, const std::string& type, std::vector<std::string>& values,
                  const std::string& help) {
  CLI::Option* added = app_->add_option(names, values, help)->type_name(type)->transform(unshielded);
  added->allow_extra_args(added->get_positional());
}

void Tool::report(shmt_status status, const std::string& message) {
  std::cerr << app_->get_name() << ": " << abridged(message) << '\n';
  if (status_ != 0) return;
  status_ = status == SHMT_NOT_FOUND || status == SHMT_TIMEOUT ? kNotFound
            : status == SHMT_UNAVAILABLE                       ? kUnavailable
                                                               : kFailed;
}

int Tool::run(int argc, char** argv, const std::function<void()>& body) {
  try {
    std::vector<std::string> last_first;
    for (int i = argc - 1; i > 0; --i) last_first.push_back(shielded(argv[i]));
    app_->parse(last_first);
    body();
    if (!std::cout.flush()) fail(SHMT_FULL, "cannot write to standard output");
  } catch (const CLI::ParseError& error) {
    return app_->exit(error) == 0 ? 0 : kUsage;
  } catch (const UsageError& error) {
    app_->exit(CLI::ValidationError(error.what()));
    return kUsage;
  } catch (const Error& error) {
    // From the tool's own files, so this Unavailable does not speak of the daemon.
    report(error.status() == SHMT_UNAVAILABLE ? SHMT_INVALID_ARGUMENT : error.status(), error.what());
  } catch (const shmtensor::Error& error) {
    report(error.status(), error.what());
  } catch (const std::exception& error) {
    report(SHMT_INVALID_ARGUMENT, error.what());
  }
  return status_;
}

}  // namespace shmt
