// Sums the float32 tensor "hidden" of an object, in place.
//   c++ -std=c++20 consumer.cpp $(pkg-config --cflags --libs shmtensor) && ./a.out req/42
#include <iostream>
#include <numeric>
#include <shmtensor/client.hpp>

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw std::invalid_argument("usage: consumer KEY");
    const shmtensor::Client client;
    const shmtensor::Tensor hidden = client.get(argv[1], 5.0)["hidden"];  // holds its own lease
    if (hidden.dtype() != SHMT_FLOAT32) throw std::invalid_argument("the tensor is not float32");
    const auto values = hidden.view<float>();
    std::cout << std::accumulate(values.begin(), values.end(), 0.0) << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
