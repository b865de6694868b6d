#include <doctest/doctest.h>

#include "libshm/base/user_text.hpp"
#include "libshm/format/meta.hpp"
#include "libshm/format/record.hpp"
#include "libshm/wire/frame.hpp"
#include "libshm/wire/messages.hpp"
#include "tests/store/failure.hpp"

using namespace shmt;
using namespace std::string_literals;

TEST_CASE("the key hash is the one that live registries were built with") {
  CHECK(hash_text("req/42", 7) == 0x9a1ec00a733007fb);
  CHECK(hash_text("a key of more than eight bytes", 0) == 0x5b515bae25785ce9);
}

TEST_CASE("shapes pass one gate") {
  CHECK(TensorSpec{"x", SHMT_BFLOAT16, {700, 3584}}.nbytes() == 700 * 7168);
  CHECK(TensorSpec{"x", SHMT_INT64, {}}.nbytes() == 8);
  CHECK(TensorSpec{"x", SHMT_FLOAT32, {0, 5}}.nbytes() == 0);
  const int64_t huge = int64_t{1} << 32;
  for (const auto& shape : std::vector<std::vector<int64_t>>{
           {-1}, {huge, huge}, {0, huge, huge}, {INT64_MAX}, std::vector<int64_t>(kMaxRank + 1, 1)}) {
    CHECK(status_of([&] { checked_nbytes(SHMT_UINT8, shape); }) == SHMT_INVALID_ARGUMENT);
  }
  CHECK(status_of([] { checked_nbytes(18, {}); }) == SHMT_INVALID_ARGUMENT);
}

TEST_CASE("a record gives back what went in, with tensors on 256 bytes") {
  const std::vector<TensorSpec> specs{
      {"a", SHMT_UINT8, {3}}, {"größe", SHMT_INT64, {}}, {"e", SHMT_BOOL, {0, 2}}};
  const ObjectLayout layout = lay_out(specs, Kind::kTensors);
  CHECK(layout.offsets == std::vector<uint64_t>{0, 256, 512});
  const auto bytes = encode_record("key", specs, layout, "{}");
  const RecordView record(bytes, layout.bytes);
  CHECK(std::string(record.key()) == "key");
  CHECK(std::string(record.meta()) == "{}");
  CHECK(record.specs()[1].name == "größe");
  CHECK(record.specs()[2].shape == specs[2].shape);
  CHECK(status_of([&] { RecordView(bytes, 260).tensor(1); }) == SHMT_UNSUPPORTED);
  CHECK(status_of([&] { RecordView(std::span(bytes).first(bytes.size() - 1), 512); }) == SHMT_UNSUPPORTED);
  CHECK(status_of([&] {
          lay_out(std::vector{specs[0], specs[0]}, Kind::kTensors);
        }) == SHMT_INVALID_ARGUMENT);
}

TEST_CASE("keys are text within the limit") {
  CHECK(status_of([] { check_key(std::string(kMaxKeyBytes, 'k')); }) == SHMT_OK);
  for (const std::string& key :
       {""s, std::string(kMaxKeyBytes + 1, 'k'), "a\0b"s, "\xff"s, "\xed\xa0\x80"s}) {
    CHECK(status_of([&] { check_key(key); }) == SHMT_INVALID_ARGUMENT);
  }
}

TEST_CASE("metadata is a JSON object within the limits") {
  const auto nested = [](size_t depth) {
    return "{\"a\":" + std::string(depth - 1, '[') + std::string(depth - 1, ']') + "}";
  };
  CHECK(std::string(checked_meta("")) == "{}");
  CHECK(status_of([&] { checked_meta(nested(kMaxMetaDepth)); }) == SHMT_OK);
  for (const std::string& meta : {"[]"s, "{"s, "{} x"s, "{}\0x"s, "{\"a\":NaN}"s, "{\"a\":\"\xff\"}"s,
                                  nested(kMaxMetaDepth + 1), "{" + std::string(kMaxMetaBytes, ' ') + "}"}) {
    CHECK(status_of([&] { checked_meta(meta); }) == SHMT_INVALID_ARGUMENT);
  }
}

TEST_CASE("a message has the documented bytes") {
  const std::string frame =
      encode_frame({.code = 5, .instance = 1, .table = 2, .ticket = 3}, TouchRequest{4, 6});
  const std::array<uint64_t, 6> words{
      uint64_t{kProtocolVersion} << 56 | uint64_t{5} << 32 | 16, 1, 2, 3, 4, 6};
  CHECK(frame == std::string(reinterpret_cast<const char*>(words.data()), sizeof words));
}

TEST_CASE("a message has exactly its fields") {
  const std::string body = encode_frame({}, TouchRequest{9, 7}).substr(sizeof(FrameHeader));
  CHECK(decode<TouchRequest>(body).ttl_ns == 7);
  for (const std::string& other : {body + "x", body.substr(0, 8), body.substr(0, 13), ""s})
    CHECK(status_of([&] { decode<TouchRequest>(other); }) == SHMT_INVALID_ARGUMENT);
}

TEST_CASE("users' text cannot steer a terminal") {
  CHECK(quote("a\"b\\\n\x1b[31m\xff") == R"("a\"b\\\n\x1b[31m\xff")");
  CHECK(printable("größe 音 \xc2\x9b \xe2\x80\xae\xe2\x80\xac") == R"(größe 音 \u009b \u202e\u202c)");
}
