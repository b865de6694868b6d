/* Compiled against the first release's header. It passes each struct of that ABI. released_calls SOCKET WAV
 */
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

static void compute(shmt_client* client, const char* path) {
  const shmt_media media = {sizeof media, path, NULL, NULL, 0, SHMT_NAMED, 0, 1, 0};
  shmt_object* object = NULL;
  shmt_tensor found;

  SUCCEEDS(shmt_audio(client, &media, "{\"preset\": \"whisper\"}", SHMT_FOREVER, &object));
  SUCCEEDS(shmt_object_tensor(object, 0, &found));
  EXPECT(found.shape[0] == 80 && found.dtype == SHMT_FLOAT32 && shmt_object_placement(object) == SHMT_NAMED);
  shmt_object_release(object);
}

int main(int argc, char** argv) {
  const shmt_connect_options options = {sizeof options, 30};
  shmt_client* client = NULL;

  EXPECT(argc == 3);
  SUCCEEDS(shmt_connect(argv[1], &options, &client));
  put_and_read(client);
  compute(client, argv[2]);
  shmt_disconnect(client);
  return 0;
}
