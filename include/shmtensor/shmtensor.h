/* shmtensor: tensors shared between processes. This header is C99; client.hpp wraps it for C++.
 *
 * What survives what
 *  - An object does not change once it is sealed. A handle to it holds a lease, and its bytes stay valid
 * until the handle is released: through removal, expiry, a restart of the daemon and shmt_disconnect.
 *  - When a process dies, its leases are released and its drafts and open streams are aborted.
 *  - After fork, the child can use the client and the objects and followers that it inherited. Drafts and
 *    stream writers stay the parent's. If the daemon cannot be reached at the fork, the child's inherited
 *    pointers into the pool become inaccessible rather than stale, and the others must not be used.
 *  - Do not close the library's descriptors (closefrom): one of them is what keeps the leases.
 *  - No object survives a reboot.
 *
 * Conventions
 *  - A call that can fail returns a shmt_status, and writes its outputs only on SHMT_OK.
 *  - Text is UTF-8 and ends with a NUL. Sizes are in bytes and times in seconds.
 *  - A timeout of 0 does not wait; SHMT_FOREVER has no limit. Any other bounds all of the call's waits.
 *  - A client, an object, a queue and a watcher may be used by many threads at once; others by one at a time.
 *  - Pointers that a handle gives out are valid until that handle is released. Releasing NULL does nothing.
 *  - A struct that starts with struct_size can grow: zero it, then set struct_size to its sizeof. Zero is
 *    every field's default, and a NULL pointer to options means all defaults.
 */
#ifndef SHMTENSOR_SHMTENSOR_H
#define SHMTENSOR_SHMTENSOR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SHMT_FOREVER 1e300

typedef enum shmt_status {
  SHMT_OK = 0,
  SHMT_NOT_FOUND = 1,
  SHMT_ALREADY_EXISTS = 2,
  SHMT_FULL = 3,
  SHMT_TIMEOUT = 4,
  SHMT_ABORTED = 5, /* the writer died or gave up */
  SHMT_BAD_MEDIA = 6,
  SHMT_INVALID_ARGUMENT = 7,
  SHMT_PERMISSION_DENIED = 8,
  SHMT_UNAVAILABLE = 9, /* the daemon is not there or does not answer, or the system refused a resource */
  SHMT_UNSUPPORTED = 10,
  SHMT_INTERRUPTED = 11 /* the thread's interrupt handler ended a wait */
} shmt_status;

typedef enum shmt_dtype {
  SHMT_BOOL = 1,
  SHMT_INT8 = 2,
  SHMT_INT16 = 3,
  SHMT_INT32 = 4,
  SHMT_INT64 = 5,
  SHMT_UINT8 = 6,
  SHMT_FLOAT16 = 7,
  SHMT_BFLOAT16 = 8,
  SHMT_FLOAT32 = 9,
  SHMT_FLOAT64 = 10,
  SHMT_FLOAT8_E4M3FN = 11,
  SHMT_FLOAT8_E5M2 = 12,
  SHMT_UINT16 = 13,
  SHMT_UINT32 = 14,
  SHMT_UINT64 = 15,
  SHMT_COMPLEX64 = 16,
  SHMT_COMPLEX128 = 17
} shmt_dtype;

typedef enum shmt_placement {
  SHMT_POOL = 0,  /* a slice of the shared pool: the fastest, for programs that use this library */
  SHMT_NAMED = 1, /* a POSIX segment for each tensor, for programs that know only shm_open */
  SHMT_CUDA = 2   /* a slice of a device pool */
} shmt_placement;

typedef struct shmt_client shmt_client;
typedef struct shmt_object shmt_object;
typedef struct shmt_overlay shmt_overlay;
typedef struct shmt_draft shmt_draft;
typedef struct shmt_stream shmt_stream;
typedef struct shmt_follower shmt_follower;
typedef struct shmt_queue shmt_queue;
typedef struct shmt_watcher shmt_watcher;
typedef struct shmt_segment shmt_segment;

/* A row-major tensor. It is passed in arrays, so it never grows. */
typedef struct shmt_tensor {
  const char* name;
  const int64_t* shape; /* rank dimensions */
  void* data;           /* never written through, except a draft's; NULL in a SHMT_CUDA object or draft */
  uint64_t nbytes;      /* in a put it must be what the shape and type make; a create ignores it and data */
  uint32_t rank;
  uint16_t dtype;     /* a shmt_dtype */
  uint16_t on_device; /* 1 if the bytes are in CUDA device memory */
} shmt_tensor;

/* ---- Library ---- */

const char* shmt_version(void);
/* Why this thread's latest failed call failed. Valid until its next failure. */
const char* shmt_last_error(void);
/* NULL and 0 for a number that is not a shmt_dtype. */
const char* shmt_dtype_name(uint32_t dtype);
size_t shmt_dtype_size(uint32_t dtype);

/* While this thread waits, handler(context) is called about every 50 ms, and a result other than 0 ends the
 * call with SHMT_INTERRUPTED. NULL removes it. */
void shmt_set_interrupt_handler(int (*handler)(void* context), void* context);

/* ---- Clients ---- */

typedef struct shmt_connect_options {
  size_t struct_size;
  double daemon_timeout; /* how long a call bears a daemon that is away or silent; 10 by default */
  uint64_t start_daemon; /* if not 0, and no daemon is configured or running, one is started for this user */
} shmt_connect_options;

/* With no socket: SHMTENSOR_SOCKET, else the user's own daemon, else the service. */
shmt_status shmt_connect(const char* socket, const shmt_connect_options* options, shmt_client** client);
void shmt_disconnect(shmt_client* client);
const char* shmt_client_socket(const shmt_client* client);
/* A daemon that was started on demand stays, with its cache, while that process lives too. A worker names the
 * main process of its job. SHMT_NOT_FOUND if there is no such process. */
shmt_status shmt_keep_daemon_for(shmt_client* client, int64_t pid);

/* ---- Writing ---- */

typedef struct shmt_put_options {
  size_t struct_size;
  const char* meta;   /* a JSON object */
  double ttl;         /* from the seal; SHMT_FOREVER for none; see below for the default */
  double timeout;     /* how long to wait for memory before SHMT_FULL */
  void* cuda_stream;  /* the stream that produces on_device tensors; NULL waits for the whole device */
  uint64_t* id;       /* if not NULL, a put or a create stores here a number for shmt_remove_exactly */
  uint32_t placement; /* a shmt_placement */
  int32_t device;     /* this process's CUDA ordinal, for SHMT_CUDA */
  uint32_t evictable; /* 1 lets the daemon drop the object to make room */
  uint32_t reserved;
  /* How the tensors are nested, as JSON: {"value": V}. V is a tensor's name, null, or a list or object of Vs.
   */
  const char* nesting;
  uint64_t
      overwrite; /* 1 replaces the key's object at the seal, with no moment in which the key is missing */
  uint64_t skip_zeroing; /* 1 leaves the bytes of earlier objects in a draft: write all of it */
} shmt_put_options;

/* With no ttl an object stays while the process that made it lives, also after shmt_disconnect. Ten minutes
 * after that process has ended, it becomes evictable. */

/* Copies the tensors, of which there may be none, into a new object and seals it. */
shmt_status shmt_put(shmt_client* client, const char* key, const shmt_tensor* tensors, size_t count,
                     const shmt_put_options* options);

/* Reserves an object to write in place. It starts as zeros. */
shmt_status shmt_create(shmt_client* client, const char* key, const shmt_tensor* tensors, size_t count,
                        const shmt_put_options* options, shmt_draft** draft);
shmt_status shmt_draft_tensor(shmt_draft* draft, size_t index, shmt_tensor* tensor);
/* After a seal or an abort, the draft's host pointers stay valid, but writes no longer reach the object. A
 * seal that fails publishes nothing, then or later. After SHMT_UNAVAILABLE it can be tried again. Without
 * `overwrite` it gives SHMT_ALREADY_EXISTS if another writer has published the key meanwhile. */
shmt_status shmt_draft_seal(shmt_draft* draft);
void shmt_draft_abort(shmt_draft* draft);
/* Aborts a draft that is not sealed. */
void shmt_draft_release(shmt_draft* draft);

/* ---- Reading ---- */

/* Leases a sealed object; in the pool, with no system call. Fails with SHMT_NOT_FOUND if timeout is 0, else
 * with SHMT_TIMEOUT, or SHMT_ABORTED if the key's last writer gives up meanwhile. */
shmt_status shmt_get(shmt_client* client, const char* key, double timeout, shmt_object** object);
/* A get that also ends the object. Of all who try, one succeeds, and one that fails leaves the object there.
 * It needs the right to remove. */
shmt_status shmt_take(shmt_client* client, const char* key, double timeout, shmt_object** object);
/* The same for an object of another node, "HOST:PORT", through shm-gateway. They give a copy in this node's
 * pool, which goes with its release. After a failed take the object is still there, or is kept for takes
 * from this node: repeat the call. */
shmt_status shmt_get_from(shmt_client* client, const char* node, const char* key, double timeout,
                          shmt_object** object);
shmt_status shmt_take_from(shmt_client* client, const char* node, const char* key, double timeout,
                           shmt_object** object);
void shmt_object_release(shmt_object* object);

const char* shmt_object_key(const shmt_object* object);
const char* shmt_object_meta(const shmt_object* object);
const char* shmt_object_nesting(const shmt_object* object); /* empty if it has none */
shmt_placement shmt_object_placement(const shmt_object* object);
size_t shmt_object_tensor_count(const shmt_object* object);
shmt_status shmt_object_find(const shmt_object* object, const char* name, size_t* index);
/* The tensor in place, mapped read-only. */
shmt_status shmt_object_tensor(const shmt_object* object, size_t index, shmt_tensor* tensor);
/* Copies the tensor into host memory that has room for `capacity` bytes. */
shmt_status shmt_object_copy(const shmt_object* object, size_t index, void* buffer, size_t capacity);
/* A tensor of a SHMT_POOL object in place, and writable: a page is copied when it is first written, so the
 * object does not change. The overlay keeps the object's lease. */
shmt_status shmt_object_overlay(const shmt_object* object, size_t index, shmt_overlay** overlay);
void* shmt_overlay_data(const shmt_overlay* overlay);
void shmt_overlay_release(shmt_overlay* overlay);

/* Where a program without this library finds a tensor. Good while the object is held; for SHMT_NAMED, for as
 * long as the name opens. */
typedef struct shmt_descriptor {
  size_t struct_size;
  char shm_name[128]; /* for shm_open; empty for SHMT_CUDA */
  uint64_t offset;    /* in that segment, or in the device pool */
  uint64_t nbytes;
  uint8_t cuda_ipc_handle[64]; /* all 0 for a pool that is shared by descriptor */
  char cuda_device_uuid[44];   /* "GPU-..." */
  int32_t cuda_device;         /* its ordinal in this process */
  uint64_t cuda_pool_id;       /* new for each pool that is ever made, as after a restart */
  uint64_t cuda_pool_nbytes;
} shmt_descriptor;
shmt_status shmt_object_descriptor(const shmt_object* object, size_t index, shmt_descriptor* descriptor);
/* The same, for a reader that knows no offsets: SHMT_INVALID_ARGUMENT unless the object is SHMT_NAMED. */
shmt_status shmt_object_segment(const shmt_object* object, size_t index, shmt_descriptor* descriptor);

/* ---- Managing ---- */

/* Hides the key at once; the memory stays until the last lease goes. Aborts a draft or an open stream. */
shmt_status shmt_remove(shmt_client* client, const char* key);
/* As shmt_remove, but SHMT_NOT_FOUND if the key has since gone to another object than the one with this id.
 */
shmt_status shmt_remove_exactly(shmt_client* client, const char* key, uint64_t id);
/* Makes a sealed object expire `ttl` from now, or never. */
shmt_status shmt_touch(shmt_client* client, const char* key, double ttl);
/* Makes a sealed object stay while this process lives, and expire 30 s after that. */
shmt_status shmt_tie(shmt_client* client, const char* key);
/* Whoever asks for the key, now or within `ttl`, gets SHMT_ABORTED with the reason, until somebody writes the
 * key. Aborts its draft or open stream. SHMT_ALREADY_EXISTS if it is sealed. */
shmt_status shmt_fail(shmt_client* client, const char* key, const char* reason, double ttl);
/* These two see sealed objects and open streams. The keys come sorted. */
shmt_status shmt_contains(shmt_client* client, const char* key, int* found);
shmt_status shmt_list(shmt_client* client, const char* prefix, void (*visit)(void* context, const char* key),
                      void* context);
shmt_status shmt_stats(shmt_client* client, void (*visit)(void* context, const char* name, uint64_t value),
                       void* context);

/* ---- Results that you compute. The key must stand for all that the result depends on. ---- */

/* Gives the key's object, from memory or from the daemon's disk, and a NULL claim. If there is none, it gives
 * a NULL object and a claim: an empty draft, which you never seal. Compute, call shmt_cache_put, and then
 * shmt_draft_release. Other callers wait meanwhile, and one of them gets the next claim if no result has
 * come. `timeout` limits only that wait, which ends in SHMT_TIMEOUT. */
shmt_status shmt_cache_get(shmt_client* client, const char* key, double timeout, shmt_object** object,
                           shmt_draft** claim);
/* A put into the pool that is evictable and overwrites, whatever the options say. It takes no ttl. A daemon
 * with a disk keeps the object there too. */
shmt_status shmt_cache_put(shmt_client* client, const char* key, const shmt_tensor* tensors, size_t count,
                           const shmt_put_options* options);

/* ---- Audio, video and images ---- */

typedef struct shmt_media {
  size_t struct_size;
  const char* path; /* the source is this file, */
  const int* fd;    /* or this open regular file, whole, whose offset is left alone, */
  const void* data; /* or these bytes */
  size_t size;
  uint32_t placement; /* of the result, as in shmt_put_options */
  int32_t device;
  uint32_t keep; /* 1 makes the result not evictable */
  uint32_t reserved;
  /* With a key, a copy of the result is put under it, and the call gives that copy. Then `placement` is the
   * copy's, and `ttl` and `overwrite` are as in shmt_put_options. */
  const char* key;
  double ttl;
  uint32_t overwrite;
  /* With a rate, `data` is no file but samples, one channel after the other. */
  uint32_t rate;
  uint32_t channels;     /* 1 by default */
  uint32_t sample_dtype; /* SHMT_FLOAT32, the default, or SHMT_INT16 */
  /* With these, `data` is unpadded rows of 8-bit grey, RGB or RGBA pixels, as its size tells. */
  uint32_t height;
  uint32_t width;
  /* Or the source is a video of these images, of which only the sources count. */
  const struct shmt_media* const* images;
  size_t image_count;
} shmt_media;

/* Features from the cache, computed if need be. `recipe` is JSON: {"preset": "whisper", "dtype": "float16"}.
 * The preset is a built-in name, else a model's folder; or an object with a processor's settings.
 * With a timeout of 0, a result that is not cached is prefetched, and the call gives SHMT_TIMEOUT.
 * The timeout also limits the wait for memory. With SHMT_FOREVER that wait ends in SHMT_FULL once no room has
 * come for a second; with INFINITY it never ends. */
shmt_status shmt_audio(shmt_client* client, const shmt_media* media, const char* recipe, double timeout,
                       shmt_object** object);
shmt_status shmt_video(shmt_client* client, const shmt_media* media, const char* recipe, double timeout,
                       shmt_object** object);
shmt_status shmt_image(shmt_client* client, const shmt_media* media, const char* recipe, double timeout,
                       shmt_object** object);
/* The same for a kind that is given by name: "audio", "video" or "image". */
shmt_status shmt_features(shmt_client* client, const char* kind, const shmt_media* media, const char* recipe,
                          double timeout, shmt_object** object);
/* An object with no tensors, whose metadata describes the file. `options` is NULL, or JSON: {"track": 1}.
 * With a preset and its options, as in {"preset": "qwen2.5-vl"}, it also has the size and the tokens that an
 * image or a video would get. */
shmt_status shmt_probe(shmt_client* client, const shmt_media* media, const char* options, double timeout,
                       shmt_object** object);
/* Queues the computation behind all that somebody waits for. It takes no key. */
shmt_status shmt_prefetch(shmt_client* client, const char* kind, const shmt_media* media, const char* recipe);

/* ---- Streams: objects that grow by rows ---- */

/* `rows` gives the name, the type and the largest shape, whose first dimension counts rows. */
shmt_status shmt_stream_create(shmt_client* client, const char* key, const shmt_tensor* rows,
                               const shmt_put_options* options, shmt_stream** stream);
/* Appends whole rows from host memory, with no system call unless a follower sleeps. */
shmt_status shmt_stream_append(shmt_stream* stream, const void* data, size_t nbytes);
/* The stream becomes a sealed object of the rows that it has, and gives back the rest of its memory. */
shmt_status shmt_stream_end(shmt_stream* stream);
/* Aborts a stream that has not ended. */
void shmt_stream_release(shmt_stream* stream);

/* Starts at the first row. Waits for the stream to appear as a get does. With `poll` 1, waiting for rows
 * spins on a core instead of sleeping. */
shmt_status shmt_follow(shmt_client* client, const char* key, double timeout, int poll,
                        shmt_follower** follower);
/* An object whose one tensor is the rows that are new, or NULL after the last. Every appended row is
 * delivered before SHMT_ABORTED. After SHMT_TIMEOUT the follower can go on. */
shmt_status shmt_follower_next(shmt_follower* follower, double timeout, shmt_object** rows);
const char* shmt_follower_meta(const shmt_follower* follower);
void shmt_follower_release(shmt_follower* follower);

/* ---- Queues: messages for any one of many consumers. They need no daemon once they are open. ---- */

typedef struct shmt_queue_options {
  size_t struct_size;
  uint64_t capacity;       /* reserved at once; a new queue has 64 MiB by default */
  double timeout;          /* how long to wait for that memory */
  uint32_t max_deliveries; /* at most 255; a new queue has no limit by default */
  uint32_t reserved;
} shmt_queue_options;

/* Opens the queue, or creates it. SHMT_ALREADY_EXISTS if it has other settings than those that are not 0. Its
 * name is a key: shmt_remove ends it, and its users then get SHMT_ABORTED. The child of a fork can use it. */
shmt_status shmt_queue_open(shmt_client* client, const char* name, const shmt_queue_options* options,
                            shmt_queue** queue);
void shmt_queue_release(shmt_queue* queue);
/* Of the options it uses meta, nesting, timeout and cuda_stream. SHMT_FULL if no room comes within the
 * timeout, and SHMT_INVALID_ARGUMENT if the message is larger than the queue. */
shmt_status shmt_queue_put(shmt_queue* queue, const shmt_tensor* tensors, size_t count,
                           const shmt_put_options* options);
/* Claims the oldest message, or fails with SHMT_TIMEOUT. It is read as an object is. If it is released with
 * no acknowledgement, or this process dies, it is delivered again, after a pause if it keeps failing.
 * It is dropped only after a max_deliveries. */
shmt_status shmt_queue_get(shmt_queue* queue, double timeout, shmt_object** message);
/* After either, the bytes stay valid until the release. A message that a child inherits stays the parent's.
 */
shmt_status shmt_message_ack(shmt_object* message);
shmt_status shmt_message_give_back(shmt_object* message);
/* 1 the first time. */
shmt_status shmt_message_deliveries(const shmt_object* message, uint32_t* deliveries);

typedef struct shmt_queue_figures {
  size_t struct_size;
  uint64_t depth; /* messages that wait for a consumer */
  uint64_t claimed;
  uint64_t dropped;
  double oldest_age; /* of those that wait or are claimed; 0 if there is none */
  uint64_t failing;  /* those of them that have been given back, or whose consumer has died */
} shmt_queue_figures;
shmt_status shmt_queue_stats(shmt_queue* queue, shmt_queue_figures* figures);

/* ---- Watchers: many waits behind one descriptor, for event loops. A child of a fork makes its own. ---- */

typedef struct shmt_event {
  uint64_t watch;
  shmt_status
      status; /* SHMT_OK: try the call again, with a timeout of 0. SHMT_ABORTED: the writer gave up. */
} shmt_event;

shmt_status shmt_watcher_create(shmt_watcher** watcher);
void shmt_watcher_release(shmt_watcher* watcher);
/* Readable while there are events. */
int shmt_watcher_fd(const shmt_watcher* watcher);
/* 1 if it has stored an event, else 0. */
int shmt_watcher_next(shmt_watcher* watcher, shmt_event* event);
/* An event that has come already is still given. */
void shmt_watcher_cancel(shmt_watcher* watcher, uint64_t watch);
/* Each watch gives one event: when the key is sealed (or with streams_too, open), the follower has news, or
 * the queue has a message. That is at once, if it is so already. */
shmt_status shmt_watch_key(shmt_watcher* watcher, shmt_client* client, const char* key, int streams_too,
                           uint64_t* watch);
shmt_status shmt_watch_rows(shmt_watcher* watcher, const shmt_follower* follower, uint64_t* watch);
shmt_status shmt_watch_messages(shmt_watcher* watcher, shmt_queue* queue, uint64_t* watch);
/* When a message's memory is next freed. So start the watch, and then try the put. Room is
 * saved only for a put that has a timeout. */
shmt_status shmt_watch_room(shmt_watcher* watcher, shmt_queue* queue, uint64_t* watch);

/* ---- CUDA. A `cuda_stream` is a CUstream or cudaStream_t; NULL stands for all of the device's work. ---- */

/* A SHMT_CUDA tensor's address in the primary context of `device`. The object's release, and the draft's seal
 * or abort, first wait for every stream given here, so those streams must still exist then. */
shmt_status shmt_object_cuda_pointer(const shmt_object* object, size_t index, void* cuda_stream,
                                     void** pointer, int32_t* device);
shmt_status shmt_draft_cuda_pointer(shmt_draft* draft, size_t index, void* cuda_stream, void** pointer,
                                    int32_t* device);
/* As shmt_object_cuda_pointer, but the release does not wait: the lease goes in the background, once the work
 * that the stream had at the release is done. */
shmt_status shmt_object_cuda_view(const shmt_object* object, size_t index, void* cuda_stream, void** pointer,
                                  int32_t* device);
/* Copies a tensor of any placement into device memory, after the stream's work. Done when it returns. */
shmt_status shmt_object_copy_to_device(const shmt_object* object, size_t index, void* buffer, size_t capacity,
                                       void* cuda_stream);
/* From now on, this client's copies between the pool and a device use page-locked memory. */
shmt_status shmt_pin_pool(shmt_client* client);

/* ---- Segments that other programs own. No daemon is needed, and nothing is ever unlinked. ---- */

/* These fail with SHMT_NOT_FOUND, or with SHMT_INVALID_ARGUMENT if the segment has fewer than `nbytes`. */
shmt_status shmt_segment_read(const char* name, void* buffer, size_t nbytes);
shmt_status shmt_segment_open(const char* name, size_t nbytes, shmt_segment** segment);
const void* shmt_segment_data(const shmt_segment* segment);
void shmt_segment_release(shmt_segment* segment);
/* 1 if the segment can be opened for reading, else 0. */
int shmt_segment_exists(const char* name);

#ifdef __cplusplus
}
#endif

#endif
