// The C++20 client: owning types over shmtensor.h, whose notes on lifetime and threads hold here too.
#pragma once

#include <map>
#include <shmtensor/handles.hpp>
#include <shmtensor/media.hpp>
#include <shmtensor/queue.hpp>
#include <variant>

namespace shmtensor {

enum class IfNoDaemon : uint8_t { kFail, kStart };

class Client {
 public:
  explicit Client(const std::string& socket = {}, double daemon_timeout = 0,
                  IfNoDaemon if_none = IfNoDaemon::kFail) {
    const shmt_connect_options options{sizeof options, daemon_timeout, if_none == IfNoDaemon::kStart};
    client_.reset(detail::output_of<shmt_client*>(shmt_connect, detail::c_text(socket), &options),
                  shmt_disconnect);
  }

  std::string_view socket() const { return shmt_client_socket(client_.get()); }

  void put(const std::string& key, const std::vector<TensorSpec>& tensors,
           const PutOptions& options = {}) const {
    const shmt_put_options plain = detail::to_c(options);
    detail::check(
        shmt_put(client_.get(), detail::c_text(key), detail::to_c(tensors).data(), tensors.size(), &plain));
  }

  Draft create(const std::string& key, const std::vector<TensorSpec>& tensors,
               const PutOptions& options = {}) const {
    std::vector<std::string> names(tensors.size());
    for (size_t i = 0; i < names.size(); ++i) names[i] = tensors[i].name;
    const shmt_put_options plain = detail::to_c(options);
    return {keyed<shmt_draft*>(shmt_create, key, detail::to_c(tensors).data(), tensors.size(), &plain),
            std::move(names)};
  }

  Object get(const std::string& key, double timeout = 0) const {
    return Object(keyed<shmt_object*>(shmt_get, key, timeout));
  }
  Object take(const std::string& key, double timeout = 0) const {
    return Object(keyed<shmt_object*>(shmt_take, key, timeout));
  }
  // `node` is "HOST:PORT".
  Object get_from(const std::string& node, const std::string& key, double timeout = 0) const {
    return Object(keyed<shmt_object*>(shmt_get_from, node, detail::c_text(key), timeout));
  }
  Object take_from(const std::string& node, const std::string& key, double timeout = 0) const {
    return Object(keyed<shmt_object*>(shmt_take_from, node, detail::c_text(key), timeout));
  }

  // The result, from memory or the disk; or else the claim to compute it, which is to be kept until after
  // cache_put().
  std::variant<Object, Draft> cache_get(const std::string& key, double timeout = kForever) const {
    shmt_object* object = nullptr;
    shmt_draft* claim = nullptr;
    detail::check(shmt_cache_get(client_.get(), detail::c_text(key), timeout, &object, &claim));
    if (object != nullptr) return Object(object);
    return Draft(claim, {});
  }
  void cache_put(const std::string& key, const std::vector<TensorSpec>& tensors,
                 const PutOptions& options = {}) const {
    const shmt_put_options plain = detail::to_c(options);
    detail::check(shmt_cache_put(client_.get(), detail::c_text(key), detail::to_c(tensors).data(),
                                 tensors.size(), &plain));
  }

  void remove(const std::string& key) const {
    detail::check(shmt_remove(client_.get(), detail::c_text(key)));
  }
  void remove_exactly(const std::string& key, uint64_t id) const {
    detail::check(shmt_remove_exactly(client_.get(), detail::c_text(key), id));
  }
  void touch(const std::string& key, double ttl) const {
    detail::check(shmt_touch(client_.get(), detail::c_text(key), ttl));
  }
  void tie(const std::string& key) const { detail::check(shmt_tie(client_.get(), detail::c_text(key))); }
  void fail(const std::string& key, const std::string& reason, double ttl = 600) const {
    detail::check(shmt_fail(client_.get(), detail::c_text(key), detail::c_text(reason), ttl));
  }
  bool contains(const std::string& key) const { return keyed<int>(shmt_contains, key) != 0; }

  std::vector<std::string> list(const std::string& prefix = {}) const {
    std::vector<std::string> keys;
    const auto add = [](void* to, const char* key) { static_cast<decltype(keys)*>(to)->emplace_back(key); };
    detail::check(shmt_list(client_.get(), detail::c_text(prefix), add, &keys));
    return keys;
  }

  std::map<std::string, uint64_t> stats() const {
    std::map<std::string, uint64_t> figures;
    const auto add = [](void* to, const char* name, uint64_t value) {
      static_cast<decltype(figures)*>(to)->emplace(name, value);
    };
    detail::check(shmt_stats(client_.get(), add, &figures));
    return figures;
  }

  // `recipe` is JSON: {"preset": "whisper", "dtype": "float16"}.
  Object audio(const Media& media, const std::string& recipe, const ComputeOptions& options = {}) const {
    return features("audio", media, recipe, options);
  }
  Object video(const Media& media, const std::string& recipe, const ComputeOptions& options = {}) const {
    return features("video", media, recipe, options);
  }
  Object image(const Media& media, const std::string& recipe, const ComputeOptions& options = {}) const {
    return features("image", media, recipe, options);
  }
  Object features(const std::string& kind, const Media& media, const std::string& recipe,
                  const ComputeOptions& options = {}) const {
    const detail::PlainMedia plain(media, options);
    return Object(
        keyed<shmt_object*>(shmt_features, kind, plain.get(), detail::c_text(recipe), options.timeout));
  }
  // Describes the file, in JSON. `options` is JSON too: {"track": 1}, or {"preset": "qwen2.5-vl"}.
  std::string probe(const Media& media, const std::string& options = "{}", double timeout = kForever) const {
    const detail::PlainMedia plain(media, {});
    const Object about(detail::output_of<shmt_object*>(shmt_probe, client_.get(), plain.get(),
                                                       detail::c_text(options), timeout));
    return std::string(about.meta());
  }
  void prefetch(const std::string& kind, const Media& media, const std::string& recipe,
                const ComputeOptions& options = {}) const {
    const detail::PlainMedia plain(media, options);
    detail::check(shmt_prefetch(client_.get(), detail::c_text(kind), plain.get(), detail::c_text(recipe)));
  }

  // The stream's one tensor is named "rows".
  Stream create_stream(const std::string& key, Shape row_shape, shmt_dtype dtype, int64_t max_rows,
                       const PutOptions& options = {}) const {
    row_shape.insert(row_shape.begin(), max_rows);
    const std::vector<TensorSpec> rows{{"rows", dtype, std::move(row_shape)}};
    const shmt_put_options plain = detail::to_c(options);
    return Stream(keyed<shmt_stream*>(shmt_stream_create, key, detail::to_c(rows).data(), &plain));
  }
  Follower follow(const std::string& key, double timeout = 0, bool poll = false) const {
    return Follower(keyed<shmt_follower*>(shmt_follow, key, timeout, poll ? 1 : 0));
  }

  // Opens the queue, or creates it with these options.
  Queue queue(const std::string& name, const QueueOptions& options = {}) const {
    const shmt_queue_options plain{sizeof plain, options.capacity, options.timeout, options.max_deliveries,
                                   0};
    return Queue(keyed<shmt_queue*>(shmt_queue_open, name, &plain));
  }

  shmt_client* handle() const { return client_.get(); }
  void keep_daemon_for(int64_t pid) const { detail::check(shmt_keep_daemon_for(client_.get(), pid)); }
  void pin_pool() const { detail::check(shmt_pin_pool(client_.get())); }

 private:
  template <typename Output, typename Function, typename... Arguments>
  Output keyed(Function function, const std::string& key, Arguments... arguments) const {
    return detail::output_of<Output>(function, client_.get(), detail::c_text(key), arguments...);
  }

  std::shared_ptr<shmt_client> client_;
};

// The configured daemon or the service; else this user's own, which it starts if need be.
inline Client connect(const std::string& socket = {}, double daemon_timeout = 0) {
  return Client(socket, daemon_timeout, IfNoDaemon::kStart);
}

}  // namespace shmtensor
