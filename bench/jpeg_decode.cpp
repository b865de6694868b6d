// Prints the CPU seconds of each of COUNT decodings of a JPEG to RGB by libjpeg-turbo, with nothing else: the
// file is in memory, and the rows go to one strip that stays in the cache.
#include <array>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

// libjpeg's headers need the standard ones to come first.
#include <jpeglib.h>

int main(int argc, char** argv) {
  if (argc != 3) return std::fputs("usage: bench-jpeg-decode FILE COUNT\n", stderr) < 0 ? 1 : 2;
  std::ifstream stream(argv[1], std::ios::binary);
  const std::vector<JOCTET> file(std::istreambuf_iterator<char>(stream), {});
  std::array<JSAMPROW, 16> rows{};
  std::vector<JSAMPLE> strip;
  for (int count = std::stoi(argv[2]); count > 0; --count) {
    const std::clock_t start = std::clock();
    jpeg_decompress_struct info{};
    jpeg_error_mgr errors{};
    info.err = jpeg_std_error(&errors);
    jpeg_create_decompress(&info);
    jpeg_mem_src(&info, file.data(), file.size());
    jpeg_read_header(&info, TRUE);
    info.out_color_space = JCS_RGB;
    jpeg_start_decompress(&info);
    strip.resize(rows.size() * 3 * info.output_width);
    for (size_t y = 0; y < rows.size(); ++y) rows[y] = &strip[y * 3 * info.output_width];
    while (info.output_scanline < info.output_height) jpeg_read_scanlines(&info, rows.data(), rows.size());
    jpeg_destroy_decompress(&info);
    std::printf("%f\n", static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
}
