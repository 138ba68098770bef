#include "envspec/spec/dockerfile_chmod.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"

namespace dsec::envspec::dockerfile {
namespace {

constexpr uint32_t kAllModeBits = 07777;

uint32_t ModeBitsOfClass(char letter) {
  switch (letter) {
    case 'u':
      return 04700;
    case 'g':
      return 02070;
    case 'o':
      return 01007;
    default:
      return kAllModeBits;
  }
}

// The bits for all classes. The letters u, g and o copy what that class has in `mode`.
uint32_t ModeBitsOfPermission(char letter, uint32_t mode, const TreeEntry& original) {
  switch (letter) {
    case 'r':
      return 0444;
    case 'w':
      return 0222;
    case 'x':
      return 0111;
    case 'X':
      return original.is_folder() || (original.mode & 0111U) != 0 ? 0111 : 0;
    case 's':
      return 06000;
    case 't':
      return 01000;
    case 'u':
      return ((mode >> 6U) & 7U) * 0111;
    case 'g':
      return ((mode >> 3U) & 7U) * 0111;
    default:
      return (mode & 7U) * 0111;
  }
}

}  // namespace

std::optional<uint32_t> ParseOctalMode(std::string_view text) {
  uint32_t mode = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), mode, 8);
  if (failure != std::errc() || end != text.end() || mode > kAllModeBits) return std::nullopt;
  return mode;
}

ChmodExpression::ChmodExpression(std::string_view text) : octal_(ParseOctalMode(text)) {
  if (octal_) return;
  for (const std::string_view clause : Split(text, ',')) {
    const size_t first_sign = clause.find_first_not_of("ugoa");
    if (first_sign == std::string_view::npos || first_sign != clause.find_first_of("+-=") ||
        clause.find_first_not_of("+-=rwxXstugo", first_sign) != std::string_view::npos) {
      throw Error(Code::kInvalid, fmt::format("--chmod={:.40} is not a mode", text),
                  "write an octal number such as 644, or clauses such as u=rwX,go=rX");
    }
    uint32_t affected = first_sign == 0 ? kAllModeBits : 0;
    for (const char letter : clause.substr(0, first_sign)) affected |= ModeBitsOfClass(letter);
    for (const char letter : clause.substr(first_sign)) {
      if (letter == '+' || letter == '-' || letter == '=') {
        operations_.push_back({.affected = affected, .sign = letter});
      } else {
        operations_.back().permissions += letter;
      }
    }
  }
}

uint32_t ChmodExpression::NewModeOf(const TreeEntry& entry) const {
  uint32_t mode = octal_.value_or(entry.mode);
  for (const Operation& operation : operations_) {
    uint32_t bits = 0;
    for (const char letter : operation.permissions) {
      bits |= ModeBitsOfPermission(letter, mode, entry) & operation.affected;
    }
    if (operation.sign == '=') mode &= ~operation.affected;
    mode = operation.sign == '-' ? mode & ~bits : mode | bits;
  }
  return mode;
}

}  // namespace dsec::envspec::dockerfile
