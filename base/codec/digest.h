// SHA-256 digests, random hexadecimal ids and base64. Digests identify layers, images and tokens.

#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/codec/fields.h"

struct evp_md_ctx_st;

namespace dsec::inline base {

// "sha256:" and 64 hexadecimal digits.
using Digest = Id<struct DigestTag>;

// The hexadecimal digits of `digest`. Throws if it is malformed, so the result is a safe file name.
std::string HexOf(const Digest& digest);
Digest DigestFromHex(std::string_view hex);
// The first 12 digits, for display.
std::string Abbreviate(const Digest& digest);

class Hasher {
 public:
  Hasher();

  Hasher& Add(std::string_view bytes);
  // Adds `bytes` with a length prefix, so that ("ab", "c") and ("a", "bc") hash differently.
  Hasher& AddField(std::string_view bytes);
  Digest Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

Digest DigestOf(std::string_view bytes);
// Reads the whole file, from its start.
Digest DigestOfFile(int fd);

// HMAC-SHA256, as 64 hexadecimal digits.
std::string HmacHex(std::string_view key, std::string_view message);

std::string RandomHex(size_t digits);
bool IsHex(std::string_view text, size_t digits);

std::string EncodeBase64(std::string_view bytes);
std::string DecodeBase64(std::string_view text);

}  // namespace dsec::inline base
