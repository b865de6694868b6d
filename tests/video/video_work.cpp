// Counts the work behind one result. A fast path that gives up still gives the right bytes, so only this
// shows it.
//   video-work RECIPE FILE   prints the frames decoded and the bytes read
#include <fcntl.h>

#include <cstdio>
#include <fstream>

#include "features/compute.hpp"
#include "features/ffmpeg/handles.hpp"
#include "features/recipe/options.hpp"
#include "libshm/base/unique_fd.hpp"
#include "tests/support/heap_output.hpp"

namespace {

long frames_decoded = 0;

long bytes_read() {
  std::string label;
  long bytes = 0;
  std::ifstream("/proc/self/io") >> label >> bytes;
  return bytes;
}

}  // namespace

// The linker's --wrap sends the library's calls here.
extern "C" int __real_avcodec_receive_frame(AVCodecContext* decoder, AVFrame* frame);
extern "C" int __wrap_avcodec_receive_frame(AVCodecContext* decoder, AVFrame* frame) {
  const int code = __real_avcodec_receive_frame(decoder, frame);
  if (code >= 0) ++frames_decoded;
  return code;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  shmt::Options options(argv[1]);
  const shmt::UniqueFd file(open(argv[2], O_RDONLY | O_CLOEXEC));
  shmt::HeapOutput output;
  const long before = bytes_read();
  shmt::compute({file.get()}, shmt::parse_video_recipe(options), output);
  std::printf("%ld %ld\n", frames_decoded, bytes_read() - before);
}
