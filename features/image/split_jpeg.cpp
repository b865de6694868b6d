#include "features/image/split_jpeg.hpp"

#include <cstring>
#include <span>

#include "libshm/base/units.hpp"

namespace shmt::image {

SplitJpeg::SplitJpeg(JpegState& reader, Bytes file) : reader_(reader) {
  for (const jpeg_component_info& component : std::span(reader.info.comp_info, reader.info.num_components)) {
    const size_t width = round_up(component.width_in_blocks, component.h_samp_factor);
    const size_t band_rows = component.v_samp_factor, band_bytes = band_rows * width * sizeof(JBLOCK);
    constexpr size_t kAlignment = 64;  // libjpeg's vectors need it
    Plane& plane =
        planes_.emplace_back(Plane{band_rows, band_bytes, PixelBuffer(kBands * band_bytes + kAlignment)});
    uint8_t* start = plane.memory.data() + -reinterpret_cast<uintptr_t>(plane.memory.data()) % kAlignment;
    for (size_t row = 0; row < kBands * band_rows; ++row)
      plane.rows.push_back(reinterpret_cast<JBLOCKROW>(start) + row * width);
  }
  // The painter is given an empty scan, after which it expects to find all coefficients in its arrays.
  static constexpr std::array<JOCTET, 2> kEndOfImage{0xff, JPEG_EOI};
  jpeg_decompress_struct& info = painter_.info;
  const bool is_started = painter_.succeeds([&] {
    painter_.open(file);
    jpeg_read_header(&info, TRUE);
    info.out_color_space = reader.info.out_color_space;
    info.src->next_input_byte = kEndOfImage.data();
    info.src->bytes_in_buffer = kEndOfImage.size();
    share_arrays(painter_);
    jpeg_start_decompress(&info);
    while (jpeg_input_complete(&info) == 0) jpeg_consume_input(&info);
    jpeg_start_output(&info, 1);
  });
  is_possible_ = is_started && requests_ == planes_.size();  // a lossless file has no coefficients
}

void SplitJpeg::prepare_reader() { share_arrays(reader_); }

void SplitJpeg::share_arrays(JpegState& state) {
  state.split = this;
  state.info.buffered_image = TRUE;
  state.info.mem->request_virt_barray = request_array;
  state.info.mem->access_virt_barray = access_array;
}

// Each decompressor asks for one array for each component, in their order.
jvirt_barray_ptr SplitJpeg::request_array(j_common_ptr common, int, boolean, JDIMENSION, JDIMENSION,
                                          JDIMENSION) {
  SplitJpeg& self = *JpegState::of(common).split;
  return reinterpret_cast<jvirt_barray_ptr>(&self.planes_[self.requests_++ % self.planes_.size()]);
}

JBLOCKARRAY SplitJpeg::access_array(j_common_ptr common, jvirt_barray_ptr array, JDIMENSION row, JDIMENSION,
                                    boolean is_written) {
  SplitJpeg& self = *JpegState::of(common).split;
  Plane& plane = *reinterpret_cast<Plane*>(array);
  if (is_written == 0) self.conveyor_->await(static_cast<int>(row / plane.band_rows));
  return &plane.rows[row % plane.rows.size()];
}

void SplitJpeg::start(std::function<void(int)> read_band) {
  conveyor_.emplace(reader_.info.total_iMCU_rows, kBands, [this, read_band = std::move(read_band)](int band) {
    // Only the coefficients that are not zero are written.
    for (const Plane& plane : planes_)
      std::memset(plane.rows[band % kBands * plane.band_rows], 0, plane.band_bytes);
    read_band(band);
  });
}

bool SplitJpeg::read_rows(uint8_t** rows, int count) {
  const bool is_painted = painter_.succeeds([&] { painter_.read_scanlines(rows, count); });
  conveyor_->throw_if_failed();
  return is_painted;
}

}  // namespace shmt::image
