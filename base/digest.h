// Hashes, random names and base64.

#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/fields.h"

struct evp_md_ctx_st;

namespace dsec {

// "sha256:" and 64 hexadecimal digits.
using Digest = Id<struct DigestTag>;

// The digits of `digest`. Throws unless it is well formed, so they are safe as a file name.
std::string HexOf(const Digest& digest);
Digest DigestFromHex(std::string_view hex);
// The first digits, for people.
std::string Abbreviate(const Digest& digest);

class Hasher {
 public:
  Hasher();

  Hasher& Add(std::string_view bytes);
  // Adds `bytes` and their length, so that two lists of fields never run together.
  Hasher& AddField(std::string_view bytes);
  Digest Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

Digest DigestOf(std::string_view bytes);

std::string RandomHex(size_t digits);
bool IsHex(std::string_view text, size_t digits);

std::string EncodeBase64(std::string_view bytes);
std::string DecodeBase64(std::string_view text);

}  // namespace dsec
