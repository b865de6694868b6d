/* Compiled as strict C99. Returns 0, or the line of the first step that went wrong. */
#include <shmtensor/shmtensor.h>
#include <string.h>

#define EXPECT(condition) \
  if (!(condition)) return __LINE__

int use_from_c99(const char* socket) {
  const int64_t shape[] = {2, 3};
  uint16_t values[] = {1, 2, 3, 4, 5, 6}, copy[6];
  shmt_tensor tensor = {"hidden", shape, values, sizeof values, 2, SHMT_BFLOAT16, 0};
  shmt_put_options options = {sizeof options};
  shmt_client* client;
  shmt_object* object;
  shmt_stream* stream;
  shmt_follower* follower;

  options.meta = "{\"layer\":-1}";
  EXPECT(shmt_connect(socket, NULL, &client) == SHMT_OK);
  EXPECT(shmt_get(client, "c", 0, &object) == SHMT_NOT_FOUND && strstr(shmt_last_error(), "\"c\""));
  EXPECT(shmt_put(client, "c", &tensor, 1, &options) == SHMT_OK);
  EXPECT(shmt_take(client, "c", 0, &object) == SHMT_OK);
  EXPECT(strcmp(shmt_object_meta(object), options.meta) == 0);
  EXPECT(shmt_object_copy(object, 0, copy, sizeof copy - 1) == SHMT_INVALID_ARGUMENT);
  EXPECT(shmt_object_copy(object, 0, copy, sizeof copy) == SHMT_OK && memcmp(copy, values, sizeof copy) == 0);
  shmt_object_release(object);

  EXPECT(shmt_stream_create(client, "s", &tensor, NULL, &stream) == SHMT_OK);
  EXPECT(shmt_follow(client, "s", 0, 0, &follower) == SHMT_OK);
  EXPECT(shmt_stream_append(stream, values + 3, sizeof values / 2) == SHMT_OK &&
         shmt_stream_end(stream) == SHMT_OK);
  shmt_stream_release(stream);
  shmt_disconnect(client);
  EXPECT(shmt_follower_next(follower, 0, &object) == SHMT_OK &&
         shmt_object_tensor(object, 0, &tensor) == SHMT_OK);
  EXPECT(tensor.shape[0] == 1 && ((const uint16_t*)tensor.data)[2] == 6);
  shmt_object_release(object);
  EXPECT(shmt_follower_next(follower, 0, &object) == SHMT_OK && object == NULL);
  shmt_follower_release(follower);
  return 0;
}
