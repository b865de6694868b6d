// shm-gateway: lets this node's clients read other nodes' objects, and theirs read this one's.
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <systemd/sd-daemon.h>

#include <csignal>
#include <thread>

#include "gateway/addresses.hpp"
#include "gateway/doorway.hpp"
#include "gateway/fetching.hpp"
#include "gateway/secret.hpp"
#include "gateway/serving.hpp"
#include "gateway/ucx_carrier.hpp"
#include "libshm/base/command_line.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt::gateway {
namespace {

constexpr const char* kFooter =
    R"(Everything goes through the one port, in TLS 1.3 keyed by the secret. With
--transport ucx on both nodes, tensors go unencrypted, and through further ports
that check nobody: that is for RDMA and trusted fabrics.

Example, on both nodes:
  shm-gateway --listen 10.0.0.5:7421 --secret-file /etc/shmtensor/gateway.secret

Exit status: 0 after SIGTERM or SIGINT; 1 on an error;
2 for a wrong command line.)";

struct Settings {
  std::string listen, secret_file, socket, prefix, transport = "tls";
  uint64_t max_transfers = 256;
};

// The two are often started together.
std::string await_daemon(const std::string& socket) {
  for (const uint64_t deadline = now_ns() + kDefaultDaemonTimeout;;
       std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    try {
      return Client(socket).socket();
    } catch (const Error& error) {
      if (error.status() != SHMT_UNAVAILABLE || now_ns() > deadline) throw;
    }
  }
}

void on_own_thread(auto work) {
  try {
    std::thread(std::move(work)).detach();
  } catch (const std::system_error& error) {
    warn(text("cannot start a thread for a connection: {}", error.what()));
  }
}

// Until a signal comes.
void accept_all(Gateway& gateway, int peers, int clients, int signals) {
  static OutgoingLinks links(gateway);
  static Receipts receipts(gateway, links);
  std::thread([] { receipts.keep_confirming(); }).detach();
  Doorway doorway(gateway, [&](std::unique_ptr<Link> link) {
    on_own_thread([&gateway, link = std::move(link)] { serve_peer(gateway, *link); });
  });
  while (true) {
    std::vector<pollfd> watched{{signals, POLLIN, 0}, {peers, POLLIN, 0}, {clients, POLLIN, 0}};
    const int timeout_ms = doorway.watch(watched);
    poll(watched.data(), watched.size(), timeout_ms);
    if (watched[0].revents != 0) return;
    if (UniqueFd peer = watched[1].revents != 0 ? accept_from(peers) : UniqueFd())
      doorway.add(std::move(peer));
    if (UniqueFd client = watched[2].revents != 0 ? accept_from(clients) : UniqueFd())
      on_own_thread(
          [&gateway, client = std::move(client)] { serve_client(gateway, links, receipts, client.get()); });
    doorway.attend();
  }
}

[[noreturn]] void run(const Settings& settings) {
  const TlsContext tls(read_secret(settings.secret_file));
  const Listener peers = listen_for_peers(settings.listen);
  if (settings.transport == "ucx" && !kHasUcx)
    fail(SHMT_UNSUPPORTED,
         "this shm-gateway was built without UCX (leave --transport out, or build it with libucx-dev)");
  const std::string socket = await_daemon(settings.socket);
  const UniqueFd signals = stop_signals();
  std::signal(SIGPIPE, SIG_IGN);
  allow_many_files();
  Gateway gateway{tls, settings.transport == "ucx" ? start_ucx(peers.interface) : nullptr, Client(socket),
                  settings.prefix, settings.max_transfers};
  const UniqueFd clients = listen_for_clients(socket);
  spdlog::info("version {} serves {} at {}", SHMT_VERSION, quote(socket), quote(settings.listen));
  sd_notify(0, "READY=1");
  accept_all(gateway, peers.socket.get(), clients.get(), signals.get());
  unlink(gateway_socket_path(socket).c_str());
  _exit(0);  // transfers end as after a kill, which they are made for
}

}  // namespace
}  // namespace shmt::gateway

int main(int argc, char** argv) {
  using namespace shmt::gateway;
  Settings settings;
  CLI::App app("Lets clients get and take objects of other nodes.", "shm-gateway");
  shmt::set_up_program(app, kFooter);
  app.add_option("--listen", settings.listen, "An address of the interface to use")
      ->type_name("ADDRESS:PORT")
      ->required();
  app.add_option("--secret-file", settings.secret_file, "The same on all nodes")
      ->type_name("FILE")
      ->required();
  app.add_option("--prefix", settings.prefix, "Serve only keys that start with this")->type_name("TEXT");
  app.add_option("--transport", settings.transport, "What carries the tensors")
      ->check(CLI::IsMember({"tls", "ucx"}).description(""))
      ->type_name("tls|ucx")
      ->capture_default_str();
  app.add_option("--socket", settings.socket,
                 "Default: SHMTENSOR_SOCKET, else your own\ndaemon, else the service")
      ->type_name("PATH");
  app.add_option("--max-transfers", settings.max_transfers, "At once, in each direction")
      ->check(CLI::Range(1, 4096).description(""))
      ->type_name("N")
      ->capture_default_str();
  shmt::parse_or_exit(app, [&] { app.parse(argc, argv); });
  spdlog::set_default_logger(spdlog::stderr_color_mt("shm-gateway"));
  spdlog::set_pattern("%T %n %^%l%$: %v");
  try {
    run(settings);
  } catch (const std::exception& error) {
    spdlog::critical("{}", shmt::printable(error.what()));
    return 1;
  }
}
