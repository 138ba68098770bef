// Parses and applies the value of --chmod in a Dockerfile's COPY or ADD.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "envspec/layer/file_tree.h"

namespace dsec::envspec::dockerfile {

// Returns nothing unless `text` is an octal number up to 7777.
std::optional<uint32_t> ParseOctalMode(std::string_view text);

// An octal mode such as "644", or symbolic clauses such as "u=rwX,go-w". No umask applies.
class ChmodExpression {
 public:
  // Throws kInvalid.
  explicit ChmodExpression(std::string_view text);

  [[nodiscard]] std::optional<uint32_t> octal() const { return octal_; }
  [[nodiscard]] uint32_t NewModeOf(const TreeEntry& entry) const;

 private:
  struct Operation {
    uint32_t affected = 0;  // The bits of the classes before the operator.
    char sign = '=';
    std::string permissions;
  };

  std::optional<uint32_t> octal_;
  std::vector<Operation> operations_;
};

}  // namespace dsec::envspec::dockerfile
