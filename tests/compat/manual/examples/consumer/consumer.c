/* Sums the float32 tensor "hidden" of an object, in place.
 *   cc consumer.c $(pkg-config --cflags --libs shmtensor) && ./a.out req/42 */
#include <shmtensor/shmtensor.h>
#include <stdio.h>

int main(int argc, char** argv) {
  shmt_client* client = NULL;
  shmt_object* object = NULL;
  shmt_tensor tensor;
  size_t index = 0;
  int status = 1;

  if (argc != 2) {
    fputs("usage: consumer KEY\n", stderr);
  } else if (shmt_connect(NULL, NULL, &client) || shmt_get(client, argv[1], 5.0, &object) ||
             shmt_object_find(object, "hidden", &index) || shmt_object_tensor(object, index, &tensor)) {
    fprintf(stderr, "%s\n", shmt_last_error());
  } else if (tensor.dtype != SHMT_FLOAT32 || tensor.on_device) {
    fputs("the tensor is not float32 in host memory\n", stderr);
  } else {
    double sum = 0;
    for (size_t i = 0; i < tensor.nbytes / sizeof(float); ++i) sum += ((const float*)tensor.data)[i];
    printf("%g\n", sum);
    status = 0;
  }
  shmt_object_release(object);
  shmt_disconnect(client);
  return status;
}
