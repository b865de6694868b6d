#include "tests/chaos/actor.hpp"

#include <cstring>
#include <deque>
#include <random>

#include <algorithm>
#include "tests/support/pattern.hpp"
#include "tests/support/test_daemon.hpp"

namespace shmt {
namespace {

using namespace shmtensor;

constexpr uint64_t kKeys = 24;
constexpr size_t kRowWords = 32;

// A seed says which key its object must be under.
std::string key_of(uint64_t seed) { return "object/" + std::to_string(seed % kKeys); }
uint64_t seed_of(const auto& object) { return std::stoull(std::string(object.meta().substr(8))); }

// While it lasts, any call that has waited for a while is interrupted.
struct Cancelling {
  explicit Cancelling(bool really) {
    if (really) shmt_set_interrupt_handler([](void*) { return 1; }, nullptr);
  }
  ~Cancelling() { shmt_set_interrupt_handler(nullptr, nullptr); }
};

class Actor {
 public:
  Actor(Client client, Client hasty, uint64_t seed, size_t index, Scoreboard& board)
      : client_(std::move(client)), hasty_(std::move(hasty)), index_(index), random_(seed), board_(board) {}

  void step() {
    // With the errors that others' doings may cause. Any other, Unavailable above all, is a fault.
    struct Action {
      void (Actor::*run)();
      std::vector<shmt_status> excused;
    };
    static const std::vector<shmt_status> kOfWrites{SHMT_ALREADY_EXISTS, SHMT_FULL, SHMT_ABORTED};
    static const std::vector<shmt_status> kOfWaits{SHMT_NOT_FOUND, SHMT_TIMEOUT, SHMT_ABORTED};
    static const std::vector<Action> kActions{
        {&Actor::put, kOfWrites},
        {&Actor::put, kOfWrites},
        {&Actor::put, kOfWrites},
        {&Actor::write_in_place, kOfWrites},
        {&Actor::write_stream, kOfWrites},
        {&Actor::get, kOfWaits},
        {&Actor::get, kOfWaits},
        {&Actor::get, kOfWaits},
        {&Actor::follow, kOfWaits},
        {&Actor::take, kOfWaits},
        {&Actor::overwrite, {SHMT_FULL, SHMT_ABORTED}},
        {&Actor::get_overwritten, {}},
        {&Actor::send, {SHMT_FULL}},
        {&Actor::receive, {SHMT_TIMEOUT}},
        {&Actor::receive, {SHMT_TIMEOUT}},
        {&Actor::remove, {SHMT_NOT_FOUND}},
        {&Actor::post_errand, {SHMT_FULL}},
        {&Actor::take_errand, {}},
        {&Actor::put_large, kOfWrites},
        {&Actor::post_errand_hastily, {SHMT_FULL, SHMT_UNAVAILABLE, SHMT_INTERRUPTED}},
        {&Actor::take_errand_hastily, {SHMT_UNAVAILABLE, SHMT_INTERRUPTED}},
        {&Actor::compute_hastily, {SHMT_FULL, SHMT_TIMEOUT}},
        {&Actor::compute, {SHMT_FULL}},
        {&Actor::fork_reader, {}}};
    const Action& action = kActions[pick(kActions.size())];
    try {
      (this->*action.run)();
    } catch (const Error& error) {
      board_.refused += error.status() == SHMT_FULL ? 1 : 0;
      board_.given_up += error.status() == SHMT_UNAVAILABLE || error.status() == SHMT_INTERRUPTED ? 1 : 0;
      const auto says = [&](const char* words) { return std::strstr(error.what(), words) != nullptr; };
      // A worker was killed, or the daemon was away for longer than the call's timeout.
      const bool has_other_excuse = says("signal 9") || says("within the timeout");
      if (std::ranges::count(action.excused, error.status()) == 0 && !has_other_excuse)
        board_.fault(error.what());
    } catch (const std::logic_error& wrong_account) {
      board_.fault(wrong_account.what());
    }
    if (held_.size() > 3 || (!held_.empty() && pick(8) == 0)) held_.pop_front();
    check_held();
  }

 private:
  struct Held {
    Tensor tensor;
    uint64_t seed;
  };

  uint64_t pick(uint64_t count) { return random_() % count; }
  size_t some_words() { return pick(size_t{1} << (3 + pick(14))); }

  PutOptions options_for(uint64_t seed) {
    return {.meta = "{\"seed\":" + std::to_string(seed) + "}",
            .ttl = pick(4) == 0 ? 0.02 : 600,
            .timeout = pick(2) == 0 ? 0.005 : 0,
            .evictable = pick(2) == 0,
            .placement = pick(6) == 0 ? SHMT_NAMED : SHMT_POOL};
  }

  void check(std::span<const int64_t> values, uint64_t seed, size_t first = 0) {
    if (!is_pattern(values, seed, first))
      board_.fault("wrong bytes in the object of seed " + std::to_string(seed));
    board_.bytes_checked += values.size_bytes();
  }

  void check_held() {
    for (const Held& held : held_) check(held.tensor.view<int64_t>(), held.seed);
  }

  void hold(const Object& object, const std::string& key) {
    if (key_of(seed_of(object)) != key) board_.fault("another key's object came for " + key);
    held_.push_back({object.tensor(0), seed_of(object)});
  }

  void put() {
    const uint64_t seed = ++board_.last_seed;
    put_pattern(client_, key_of(seed), seed, some_words(), options_for(seed));
  }

  // Up to three quarters of the pool, so that it is often full and others wait behind this.
  void put_large() {
    if (pick(8) != 0) return;
    const uint64_t seed = ++board_.last_seed;
    PutOptions options = options_for(seed);
    options.ttl = 0.03;
    options.timeout = 0.03;
    put_pattern(client_, key_of(seed), seed, pick(size_t{3} << 17), options);
    ++board_.waited;
  }

  void write_in_place() {
    const uint64_t seed = ++board_.last_seed;
    Draft draft = client_.create(key_of(seed), words_spec(some_words()), options_for(seed));
    const auto values = draft["x"].view<int64_t>();
    std::ranges::copy(pattern(seed, values.size()), values.begin());
    std::this_thread::sleep_for(std::chrono::microseconds(pick(500)));
    check(values, seed);
    if (pick(5) == 0) {
      draft.abort();
    } else {
      draft.seal();
    }
    std::ranges::fill(values, -1);  // which must reach nobody
  }

  void write_stream() {
    const uint64_t seed = ++board_.last_seed, rows = 1 + pick(20);
    PutOptions options = options_for(seed);
    options.placement = SHMT_POOL;
    Stream stream = client_.create_stream(key_of(seed), {kRowWords}, SHMT_INT64, 20, options);
    const auto values = pattern(seed, rows * kRowWords);
    for (size_t row = 0; row < rows; ++row) {
      stream.append(&values[row * kRowWords], kRowWords * sizeof(int64_t));
      std::this_thread::yield();
    }
    if (pick(5) != 0) stream.end();
  }

  void follow() {
    const std::string key = key_of(pick(kKeys));
    std::optional<Follower> follower;
    try {
      follower = client_.follow(key);
    } catch (const InvalidArgument&) {
      return;  // not a stream this time
    }
    const uint64_t seed = seed_of(*follower);
    if (key_of(seed) != key) board_.fault("another key's stream came for " + key);
    size_t words = 0;
    while (const auto rows = follower->next(0.01)) {
      const auto values = rows->view<int64_t>();
      check(values, seed, words);
      words += values.size();
      board_.rows += values.size() / kRowWords;
    }
  }

  void get() {
    const std::string key = key_of(pick(kKeys));
    hold(client_.get(key, pick(4) == 0 ? 0.001 : 0), key);
  }

  void take() {
    const std::string key = key_of(pick(kKeys));
    const Object object = client_.take(key, pick(4) == 0 ? 0.002 : 0);
    if (board_.taken.at(seed_of(object)).exchange(1) != 0) board_.fault("two takers won " + key);
    ++board_.takes;
    hold(object, key);
  }

  void post_errand() { post_errand_by(client_, 0); }

  void post_errand_by(const Client& client, double timeout) {
    // Half are too large to go in one request.
    const size_t words = pick(2) == 0 ? some_words() / 8 : 4000;
    board_.errands.post(client_, index_, pick(Errands::kSlotsPerActor),
                        [&](const std::string& key, uint64_t number) {
                          const Cancelling cancelling(timeout > 0);
                          put_pattern(client, key, number, words, {.ttl = kForever, .timeout = timeout});
                        });
  }

  void take_errand() {
    if (const auto won = board_.errands.take(client_, index_, pick(Errands::kSlots))) {
      held_.push_back({won->first.tensor(0), won->second});
    }
  }

  // These give up in the middle of a call, and the account of errands shows whether they were told the truth.
  void post_errand_hastily() { post_errand_by(some_client(), 1); }

  void take_errand_hastily() {
    const Cancelling cancelling(true);
    if (const auto won = board_.errands.take(some_client(), index_, pick(Errands::kSlots)))
      check(won->first.tensor(0).view<int64_t>(), won->second);
  }

  void compute_hastily() {
    if (pick(32) == 0) clip_features(client_, pick(kClips), 0.0005);
  }

  const Client& some_client() { return pick(2) == 0 ? client_ : hasty_; }

  void overwrite() {
    if (pick(4) != 0) return;
    const uint64_t seed = ++board_.last_seed;
    put_pattern(client_, "constant", seed, some_words() / 4,
                {.meta = options_for(seed).meta, .ttl = kForever, .overwrite = true});
  }

  // It is never missing.
  void get_overwritten() {
    const Object object = client_.get("constant");
    if (object.size() > 0) held_.push_back({object.tensor(0), seed_of(object)});
  }

  void send() { board_.mail.send(mail_, index_, some_words() / 8); }

  // Its bytes must stay, whatever becomes of it.
  void receive() {
    const auto [message, number] = board_.mail.receive(mail_, index_, pick(3) != 0);
    held_.push_back({message.tensor(0), number});
  }

  void remove() { client_.remove(key_of(pick(kKeys))); }

  void compute() {
    if (pick(8) != 0) return;
    const size_t clip = pick(kClips);
    const Object features = clip_features(client_, clip);
    if (hash_of(features) != board_.feature_hashes[clip]) board_.fault("wrong features");
    ++board_.features;
    try {
      if (pick(2) == 0) client_.remove(std::string(features.key()));
    } catch (const NotFound&) {
      // Another actor had the same result.
    }
  }

  // The child goes on checking what the parent lets go of.
  void fork_reader() {
    for (int status = 0; waitpid(-1, &status, WNOHANG) > 0;) board_.check_reader(status);
    if (held_.empty() || pick(16) != 0) return;
    in_child([&] {
      try {
        held_[0].tensor.descriptor();
      } catch (const Unavailable&) {
        return true;  // the daemon was away for the whole of the fork
      }
      for (int i = 0; i < 5; ++i) {
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
        check_held();
      }
      return ++board_.forks > 0;
    });
    held_.clear();
  }

  Client client_;
  Client hasty_;  // bears a silent daemon for hardly longer than a request takes
  Queue mail_ = Mail::open(client_);
  size_t index_;
  std::mt19937_64 random_;
  Scoreboard& board_;
  std::deque<Held> held_;
};

}  // namespace

void Scoreboard::fault(const std::string& what) {
  if (faults++ < 10) std::fprintf(stderr, "FAULT: %s\n", what.c_str());
}

void Scoreboard::check_reader(int wait_status) {
  if (wait_status != 0) fault("a forked reader ended with wait status " + std::to_string(wait_status));
}

Object clip_features(const Client& client, size_t clip, double timeout) {
  constexpr uint32_t kBytes = 64000;
  // A WAV header for 16-bit mono at 16 kHz, and noise.
  std::vector<uint32_t> wav{0x46464952, 36 + kBytes, 0x45564157, 0x20746d66, 16,    0x00010001,
                            16000,      32000,       0x00100002, 0x61746164, kBytes};
  std::generate_n(std::back_inserter(wav), kBytes / 4, std::mt19937(clip));
  return client.audio(Media::bytes(wav.data(), wav.size() * 4), R"({"preset": "qwen2.5-omni"})",
                      {.timeout = timeout});
}

size_t hash_of(const Object& features) {
  const auto bytes = features["input_features"].view<char>();
  return std::hash<std::string_view>()({bytes.data(), bytes.size()});
}

void act(const std::string& socket, uint64_t seed, size_t index, Scoreboard& board) {
  std::optional<Client> client, hasty;
  eventually([&] {
    try {
      if (!client) client.emplace(socket, 60);
      hasty.emplace(socket, 0.0002);
    } catch (const Unavailable&) {
      return false;  // the daemon is between two lives
    }
    return true;
  });
  for (Actor actor(client.value(), hasty.value(), seed, index, board);; ++board.steps[index]) actor.step();
}

}  // namespace shmt
