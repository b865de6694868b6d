// Power spectra of consecutive frames, one frame in each SIMD lane, so that the transform itself needs no
// shuffles. It turns by e^(+i), which spares negations and gives the same power. See fft_tables.hpp.
#if defined(SHMT_AUDIO_POWER_SPECTRUM_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SHMT_AUDIO_POWER_SPECTRUM_INL
#undef SHMT_AUDIO_POWER_SPECTRUM_INL
#else
#define SHMT_AUDIO_POWER_SPECTRUM_INL
#endif

#include "features/audio/fft_tables.hpp"
#include "features/audio/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shmt::audio::HWY_NAMESPACE {

// The samples that one batch of frames covers.
inline constexpr int kBatchSamples = (kLanes - 1) * kHop + kFrameSamples;

struct Complex {
  V re;
  V im;
};

// Each round separates even from odd lanes; log2(kLanes) rounds transpose the square.
template <int Span = kLanes>
HWY_INLINE void transpose([[maybe_unused]] V (&square)[kLanes]) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (Span > 1) {
    V next[kLanes];
#pragma GCC unroll 16
    for (int i = 0; i < kLanes / 2; ++i) {
      next[i] = hn::ConcatEven(Floats(), square[2 * i + 1], square[2 * i]);
      next[i + kLanes / 2] = hn::ConcatOdd(Floats(), square[2 * i + 1], square[2 * i]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) square[i] = next[i];
    transpose<Span / 2>(square);
  }
#endif
}

// Frames overlap, so only their first kHop samples are transposed. A later sample is the one kHop before it,
// moved down a lane.
HWY_INLINE void load_frames(const float* samples, const FftTables& tables, V* HWY_RESTRICT cells) {
  const auto down = hn::IndicesFromVec(Floats(), hn::Min(hn::Iota(Ints(), 1), hn::Set(Ints(), kLanes - 1)));
  const auto moved = hn::FirstN(Floats(), kLanes - 1);
  const float* last_frame = samples + (kLanes - 1) * kHop;
  for (int first = 0; first < kHop; first += kLanes) {
    V square[kLanes];
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes; ++lane)
      square[lane] = hn::LoadU(Floats(), samples + lane * kHop + first);
    transpose(square);
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) cells[tables.cell_of_sample[first + i]] = square[i];
    for (int later = first + kHop; later < kFrameSamples; later += kHop) {
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        square[i] =
            hn::IfThenElse(moved, hn::TableLookupLanes(square[i], down), splat(last_frame[later + i]));
        cells[tables.cell_of_sample[later + i]] = square[i];
      }
    }
  }
}

// Windows and transforms 16 real points in place. Frequency k from 1 to 7 goes to x[2k] and x[2k + 1];
// frequencies 0 and 8, which are real, to x[0] and x[1].
HWY_INLINE void transform_row(V* HWY_RESTRICT x, const float* HWY_RESTRICT window) {
  V sum[8];
  V diff[8];
#pragma GCC unroll 8
  for (int n = 0; n < 8; ++n) {
    const V first = x[n] * splat(window[n]);
    sum[n] = hn::MulAdd(x[n + 8], splat(window[n + 8]), first);
    diff[n] = hn::NegMulAdd(x[n + 8], splat(window[n + 8]), first);
  }
  const V root_half = splat(0.70710678118654752F);
  const V cosine = splat(0.92387953251128676F);  // of pi / 8
  const V sine = splat(0.38268343236508977F);

  const V c0 = sum[0] + sum[4], c1 = sum[1] + sum[5], c2 = sum[2] + sum[6], c3 = sum[3] + sum[7];
  const V d0 = sum[0] - sum[4], d1 = sum[1] - sum[5], d2 = sum[2] - sum[6], d3 = sum[3] - sum[7];
  x[0] = (c0 + c2) + (c1 + c3);
  x[1] = (c0 + c2) - (c1 + c3);
  x[8] = c0 - c2;
  x[9] = c1 - c3;
  x[4] = hn::MulAdd(root_half, d1 - d3, d0);
  x[5] = hn::MulAdd(root_half, d1 + d3, d2);
  x[12] = hn::NegMulAdd(root_half, d1 - d3, d0);
  x[13] = hn::MulSub(root_half, d1 + d3, d2);

  const V p1 = diff[1] - diff[7], p2 = diff[2] - diff[6], p3 = diff[3] - diff[5];
  const V re17 = hn::MulAdd(root_half, p2, diff[0]), re17_turn = hn::MulAdd(cosine, p1, sine * p3);
  const V re35 = hn::NegMulAdd(root_half, p2, diff[0]), re35_turn = hn::MulSub(sine, p1, cosine * p3);
  x[2] = re17 + re17_turn;
  x[14] = re17 - re17_turn;
  x[6] = re35 + re35_turn;
  x[10] = re35 - re35_turn;

  const V q1 = diff[1] + diff[7], q2 = diff[2] + diff[6], q3 = diff[3] + diff[5];
  const V im17 = hn::MulAdd(root_half, q2, diff[4]), im17_turn = hn::MulAdd(sine, q1, cosine * q3);
  const V im35 = hn::NegMulAdd(root_half, q2, diff[4]), im35_turn = hn::MulSub(cosine, q1, sine * q3);
  x[3] = im17_turn + im17;
  x[15] = im17_turn - im17;
  x[7] = im35_turn - im35;
  x[11] = im35_turn + im35;
}

HWY_INLINE void transform5(Complex (&z)[5]) {
  const V cos1 = splat(0.30901699437494742F), sin1 = splat(0.95105651629515357F);  // of 2 pi / 5
  const V cos2 = splat(-0.80901699437494742F), sin2 = splat(0.58778525229247313F);
  const Complex sum1{z[1].re + z[4].re, z[1].im + z[4].im}, diff1{z[1].re - z[4].re, z[1].im - z[4].im};
  const Complex sum2{z[2].re + z[3].re, z[2].im + z[3].im}, diff2{z[2].re - z[3].re, z[2].im - z[3].im};
  const Complex even1{hn::MulAdd(cos2, sum2.re, hn::MulAdd(cos1, sum1.re, z[0].re)),
                      hn::MulAdd(cos2, sum2.im, hn::MulAdd(cos1, sum1.im, z[0].im))};
  const Complex even2{hn::MulAdd(cos1, sum2.re, hn::MulAdd(cos2, sum1.re, z[0].re)),
                      hn::MulAdd(cos1, sum2.im, hn::MulAdd(cos2, sum1.im, z[0].im))};
  const Complex odd1{hn::MulAdd(sin2, diff2.re, sin1 * diff1.re),
                     hn::MulAdd(sin2, diff2.im, sin1 * diff1.im)};
  const Complex odd2{hn::MulSub(sin2, diff1.re, sin1 * diff2.re),
                     hn::MulSub(sin2, diff1.im, sin1 * diff2.im)};
  z[0] = {z[0].re + (sum1.re + sum2.re), z[0].im + (sum1.im + sum2.im)};
  z[1] = {even1.re - odd1.im, even1.im + odd1.re};
  z[4] = {even1.re + odd1.im, even1.im - odd1.re};
  z[2] = {even2.re - odd2.im, even2.im + odd2.re};
  z[3] = {even2.re + odd2.im, even2.im - odd2.re};
}

// Transforms the 25 complex points that start at `column`, as 5 by 5.
HWY_INLINE void transform_column(const V* HWY_RESTRICT column, const FftTables& tables,
                                 Complex (&out)[FftTables::kRows]) {
#pragma GCC unroll 5
  for (int phase = 0; phase < 5; ++phase) {
    Complex z[5];
#pragma GCC unroll 5
    for (int i = 0; i < 5; ++i) {
      const V* cell = column + (5 * i + phase) * FftTables::kColumns;
      z[i] = {cell[0], cell[1]};
    }
    transform5(z);
#pragma GCC unroll 5
    for (int k = 0; k < 5; ++k) {
      const V cosine = splat(tables.cosine[phase * k]), sine = splat(tables.sine[phase * k]);
      out[5 * phase + k] = phase * k == 0 ? z[k]
                                          : Complex{hn::MulSub(z[k].re, cosine, z[k].im * sine),
                                                    hn::MulAdd(z[k].re, sine, z[k].im * cosine)};
    }
  }
#pragma GCC unroll 5
  for (int k = 0; k < 5; ++k) {
    Complex z[5] = {out[k], out[k + 5], out[k + 10], out[k + 15], out[k + 20]};
    transform5(z);
#pragma GCC unroll 5
    for (int i = 0; i < 5; ++i) out[k + 5 * i] = z[i];
  }
}

HWY_INLINE V norm(V re, V im) { return hn::MulAdd(re, re, im * im); }

// Reads kBatchSamples, and writes kBins vectors. Lane i is the frame that starts at sample i * kHop.
inline HWY_NOINLINE void power_spectrum(const float* samples, V* HWY_RESTRICT power) {
  constexpr int kRows = FftTables::kRows;
  const FftTables& tables = fft_tables();
  V cells[kFrameSamples];
  load_frames(samples, tables, cells);
  for (int row = 0; row < kRows; ++row) transform_row(cells + row * FftTables::kColumns, tables.hann[row]);

  Complex z[kRows];
  for (int column = 1; column < 8; ++column) {
    transform_column(cells + 2 * column, tables, z);
#pragma GCC unroll 25
    for (int k = 0; k < kRows; ++k) power[tables.bin[column][k]] = norm(z[k].re, z[k].im);
  }

  // The real columns 0 and 8 go through as one complex column, and their symmetry parts them again.
  transform_column(cells, tables, z);
#pragma GCC unroll 13
  for (int k = 0; k <= kRows / 2; ++k) {
    const Complex mirror = z[(kRows - k) % kRows];
    power[tables.bin[0][k]] = splat(0.25F) * norm(z[k].re + mirror.re, z[k].im - mirror.im);
    power[tables.bin[8][k]] = splat(0.25F) * norm(z[k].re - mirror.re, z[k].im + mirror.im);
  }
}

}  // namespace shmt::audio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
