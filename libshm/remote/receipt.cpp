#include "libshm/remote/receipt.hpp"

#include <nlohmann/json.hpp>

#include "libshm/base/json.hpp"
#include "libshm/format/layout.hpp"

namespace shmt::gateway {

std::string receipt_key(const Original& original) {
  return text("{}{:016x}-{:x}", kReceiptPrefix, original.instance, original.id);
}

std::string Receipt::to_note() const {
  const nlohmann::json note{{"node", node}, {"instance", original.instance}, {"id", original.id}};
  return note.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Receipt Receipt::from_note(std::string_view note) {
  const nlohmann::json fields = parse_json(note, {"a receipt"});
  try {
    return {fields.at("node"), {fields.at("instance"), fields.at("id")}};
  } catch (const nlohmann::json::exception& error) {
    fail(SHMT_INVALID_ARGUMENT, "a receipt is damaged: {}", error.what());
  }
}

}  // namespace shmt::gateway
