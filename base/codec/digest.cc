#include "base/codec/digest.h"

#include <sys/random.h>

#include <array>
#include <span>
#include <vector>

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "base/error.h"
#include "base/os/fd.h"

namespace dsec::inline base {
namespace {

constexpr std::string_view kDigestPrefix = "sha256:";

std::string ToHex(std::span<const unsigned char> bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  hex.reserve(2 * bytes.size());
  for (const unsigned char byte : bytes) {
    hex += kDigits[byte / 16];
    hex += kDigits[byte % 16];
  }
  return hex;
}

// Fetched once. With EVP_sha256(), OpenSSL would search its providers for every digest.
const EVP_MD* Sha256() {
  static const EVP_MD* const kAlgorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  return kAlgorithm;
}

}  // namespace

std::string HexOf(const Digest& digest) {
  if (digest.text.starts_with(kDigestPrefix)) {
    std::string hex = digest.text.substr(kDigestPrefix.size());
    if (IsHex(hex, 64)) return hex;
  }
  throw Error(Code::kInvalid, fmt::format("'{:.80}' is not a SHA-256 digest", digest.text));
}

Digest DigestFromHex(std::string_view hex) { return {fmt::format("{}{}", kDigestPrefix, hex)}; }

std::string Abbreviate(const Digest& digest) { return HexOf(digest).substr(0, 12); }

Hasher::Hasher() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit_ex(context_.get(), Sha256(), nullptr) != 1) {
    throw Error(Code::kInternal, "OpenSSL offers no SHA-256");
  }
}

Hasher& Hasher::Add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  return *this;
}

Hasher& Hasher::AddField(std::string_view bytes) {
  return Add(std::to_string(bytes.size()) + ":").Add(bytes);
}

Digest Hasher::Finish() {
  std::array<unsigned char, 32> sum{};
  EVP_DigestFinal_ex(context_.get(), sum.data(), nullptr);
  return DigestFromHex(ToHex(sum));
}

Digest DigestOf(std::string_view bytes) { return Hasher().Add(bytes).Finish(); }

Digest DigestOfFile(int fd) {
  Hasher hasher;
  std::string buffer(KiB(256).count, '\0');
  uint64_t offset = 0;
  while (const size_t count = ReadAt(fd, offset, buffer)) {
    hasher.Add({buffer.data(), count});
    offset += count;
  }
  return hasher.Finish();
}

std::string HmacHex(std::string_view key, std::string_view message) {
  std::array<unsigned char, 32> code{};
  if (HMAC(Sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const unsigned char*>(message.data()), message.size(), code.data(),
           nullptr) == nullptr) {
    throw Error(Code::kInternal, "cannot compute an HMAC");
  }
  return ToHex(code);
}

std::string RandomHex(size_t digits) {
  std::vector<unsigned char> bytes((digits + 1) / 2);
  Check(getrandom(bytes.data(), bytes.size(), 0), "get random bytes");
  return ToHex(bytes).substr(0, digits);
}

bool IsHex(std::string_view text, size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string EncodeBase64(std::string_view bytes) {
  std::string text(((bytes.size() + 2) / 3 * 4) + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

std::string DecodeBase64(std::string_view text) {
  std::string bytes((text.size() / 4 * 3) + 3, '\0');
  const int count = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                    reinterpret_cast<const unsigned char*>(text.data()),
                                    static_cast<int>(text.size()));
  // OpenSSL decodes the padding as zero bytes.
  const int padding = (text.ends_with('=') ? 1 : 0) + (text.ends_with("==") ? 1 : 0);
  if (count < padding) throw Error(Code::kInvalid, "expected base64");
  bytes.resize(count - padding);
  return bytes;
}

}  // namespace dsec::inline base
