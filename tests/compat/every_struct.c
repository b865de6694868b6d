/* Passes each struct of the released header, and checks the effect of its fields. every_struct WAV */
#include <poll.h>
#include <shmtensor/shmtensor.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void expect(int holds, int line) {
  if (holds) return;
  fprintf(stderr, "line %d failed; the last error was: %s\n", line, shmt_last_error());
  exit(1);
}
#define EXPECT(condition) expect(condition, __LINE__)
#define SUCCEEDS(call) EXPECT((call) == SHMT_OK)

static void put_and_read(shmt_client* client) {
  int32_t values[6] = {1, 2, 3, 4, 5, 6};
  const int64_t shape[2] = {2, 3};
  const shmt_tensor given = {"x", shape, values, sizeof values, 2, SHMT_INT32, 0};
  uint64_t id = 0;
  const shmt_put_options options = {sizeof options, "{\"a\":1}", 60, 1, NULL, &id, SHMT_NAMED, 0, 1, 0};
  shmt_descriptor where = {sizeof where};
  shmt_object* object = NULL;
  shmt_tensor found;

  SUCCEEDS(shmt_put(client, "k", &given, 1, &options));
  EXPECT(shmt_put(client, "k", &given, 1, NULL) == SHMT_ALREADY_EXISTS);
  SUCCEEDS(shmt_get(client, "k", 0, &object));
  EXPECT(strcmp(shmt_object_meta(object), "{\"a\":1}") == 0 && shmt_object_placement(object) == SHMT_NAMED);
  SUCCEEDS(shmt_object_tensor(object, 0, &found));
  EXPECT(found.rank == 2 && found.shape[1] == 3 && found.dtype == SHMT_INT32 && found.on_device == 0);
  EXPECT(found.nbytes == sizeof values && memcmp(found.data, values, sizeof values) == 0);
  SUCCEEDS(shmt_object_descriptor(object, 0, &where));
  EXPECT(shmt_segment_exists(where.shm_name) && where.offset == 0 && where.nbytes == sizeof values);
  shmt_object_release(object);
  SUCCEEDS(shmt_remove_exactly(client, "k", id));
}

static void overwrite(shmt_client* client) {
  const char* const nesting = "{\"value\":[null]}";
  const shmt_put_options options = {.struct_size = sizeof options, .nesting = nesting, .overwrite = 1};
  shmt_object* object = NULL;

  SUCCEEDS(shmt_put(client, "k", NULL, 0, NULL));
  SUCCEEDS(shmt_put(client, "k", NULL, 0, &options));
  SUCCEEDS(shmt_take(client, "k", 0, &object));
  EXPECT(strcmp(shmt_object_nesting(object), nesting) == 0);
  shmt_object_release(object);
}

static void queue_and_watch(shmt_client* client) {
  const shmt_queue_options options = {sizeof options, 1 << 16, 0, 1, 0};
  shmt_queue_figures figures = {sizeof figures};
  shmt_event event = {0, SHMT_ABORTED};
  shmt_queue* queue = NULL;
  shmt_watcher* watcher = NULL;
  shmt_object* message = NULL;
  uint64_t watch = 0;

  SUCCEEDS(shmt_queue_open(client, "jobs", &options, &queue));
  for (int i = 0; i < 6; ++i) SUCCEEDS(shmt_queue_put(queue, NULL, 0, NULL));
  for (int i = 0; i < 3; ++i) {
    shmt_object_release(message); /* which drops it, after its one delivery */
    SUCCEEDS(shmt_queue_get(queue, 0, &message));
  }
  SUCCEEDS(shmt_queue_stats(queue, &figures));
  EXPECT(figures.depth == 3 && figures.claimed == 1 && figures.dropped == 2 && figures.oldest_age > 0);
  SUCCEEDS(shmt_watcher_create(&watcher));
  SUCCEEDS(shmt_watch_messages(watcher, queue, &watch));
  EXPECT(poll(&(struct pollfd){shmt_watcher_fd(watcher), POLLIN}, 1, 60000) == 1);
  EXPECT(shmt_watcher_next(watcher, &event) && event.watch == watch && event.status == SHMT_OK);
  shmt_watcher_release(watcher);
  shmt_object_release(message);
  shmt_queue_release(queue);
}

static void compute(shmt_client* client, const char* path) {
  const shmt_media media = {sizeof media, path, NULL, NULL, 0, SHMT_NAMED, 0, 1, 0};
  shmt_object* object = NULL;
  shmt_tensor found;

  SUCCEEDS(shmt_audio(client, &media, "{\"preset\": \"whisper\"}", SHMT_FOREVER, &object));
  SUCCEEDS(shmt_object_tensor(object, 0, &found));
  EXPECT(found.shape[0] == 80 && found.dtype == SHMT_FLOAT32 && shmt_object_placement(object) == SHMT_NAMED);
  shmt_object_release(object);
}

static void compute_from_memory(shmt_client* client) {
  static const int16_t zeros[2 * 8000];
  const shmt_media samples = {.struct_size = sizeof samples,
                              .data = zeros,
                              .size = sizeof zeros,
                              .key = "mel",
                              .ttl = 60,
                              .overwrite = 1,
                              .rate = 8000,
                              .channels = 2,
                              .sample_dtype = SHMT_INT16};
  const shmt_media pixels = {
      .struct_size = sizeof pixels, .data = zeros, .size = 56 * 84, .height = 56, .width = 84};
  shmt_object* object = NULL;
  shmt_tensor found;

  SUCCEEDS(shmt_put(client, "mel", NULL, 0, NULL));
  SUCCEEDS(shmt_audio(client, &samples, "{\"preset\": \"qwen2.5-omni\"}", SHMT_FOREVER, &object));
  shmt_object_release(object);
  SUCCEEDS(shmt_get(client, "mel", 0, &object));
  SUCCEEDS(shmt_object_tensor(object, 0, &found));
  EXPECT(found.shape[0] == 128 && found.shape[1] == 100);
  shmt_object_release(object);
  SUCCEEDS(shmt_image(client, &pixels, "{\"preset\": \"qwen2.5-vl\"}", SHMT_FOREVER, &object));
  SUCCEEDS(shmt_object_tensor(object, 1, &found));
  EXPECT(((const int64_t*)found.data)[1] == 4 && ((const int64_t*)found.data)[2] == 6);
  shmt_object_release(object);
}

int main(int argc, char** argv) {
  const shmt_connect_options options = {sizeof options, 30};
  shmt_client* client = NULL;

  EXPECT(argc == 2);
  SUCCEEDS(shmt_connect(NULL, &options, &client));
  put_and_read(client);
  overwrite(client);
  queue_and_watch(client);
  compute(client, argv[1]);
  compute_from_memory(client);
  shmt_disconnect(client);
  return 0;
}
