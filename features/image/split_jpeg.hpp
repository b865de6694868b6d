// Decodes a JPEG of one scan on two threads, with no work done twice. Its Huffman codes can only be read in
// order, so one decompressor reads them, and another makes the pixels. In libjpeg's buffered mode both keep
// their coefficients in arrays that the application may provide, and here they get the same ones.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "features/image/conveyor.hpp"
#include "features/image/jpeg_state.hpp"
#include "features/pixels/picture.hpp"

namespace shmt::image {

class SplitJpeg {
 public:
  // `reader` has read the header of `file`, and nothing more.
  SplitJpeg(JpegState& reader, Bytes file);

  // If not, the reader is as it was.
  bool is_possible() const { return is_possible_; }
  // Before the reader's jpeg_start_decompress.
  void prepare_reader();
  // After it. On the other thread, `read_band` has the reader consume one row of MCUs. It may throw.
  void start(std::function<void(int band)> read_band);

  // False if the painter has failed. Throws what `read_band` has thrown.
  bool read_rows(uint8_t** rows, int count);
  JpegState& painter() { return painter_; }

 private:
  static constexpr int kBands = 8;

  // A few bands of one component's coefficients.
  struct Plane {
    size_t band_rows;
    size_t band_bytes;
    PixelBuffer memory;
    std::vector<JBLOCKROW> rows;
  };

  void share_arrays(JpegState& state);
  static jvirt_barray_ptr request_array(j_common_ptr common, int pool, boolean zeroed, JDIMENSION width,
                                        JDIMENSION height, JDIMENSION band_rows);
  static JBLOCKARRAY access_array(j_common_ptr common, jvirt_barray_ptr array, JDIMENSION row,
                                  JDIMENSION rows, boolean is_written);

  JpegState& reader_;
  JpegState painter_;
  std::vector<Plane> planes_;  // by component
  size_t requests_ = 0;
  bool is_possible_ = false;
  std::optional<Conveyor> conveyor_;
};

}  // namespace shmt::image
