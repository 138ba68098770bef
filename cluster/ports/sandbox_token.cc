#include "cluster/ports/sandbox_token.h"

#include <fmt/format.h>

#include "base/codec/wire.h"

namespace dsec::cluster {
namespace {

constexpr size_t kTokenIdDigits = 12;
constexpr size_t kSignatureDigits = 48;

// Masks the id of an API token, or unmasks it. The id is the start of the token's digest, against
// which a weak token could be guessed.
std::string MaskTokenId(const std::string& signing_key, const SandboxId& sandbox,
                        std::string_view id) {
  const auto number = [](std::string_view hex) {
    return std::stoull(std::string(hex.substr(0, kTokenIdDigits)), nullptr, 16);
  };
  const std::string mask = HmacHex(signing_key, Encode(std::string("mask"), sandbox));
  return fmt::format("{:0{}x}", number(id) ^ number(mask), kTokenIdDigits);
}

}  // namespace

std::string IssueSandboxToken(const std::string& signing_key, SandboxTokenPurpose purpose,
                              const SandboxId& sandbox, const Digest& api_token) {
  const std::string signature =
      HmacHex(signing_key, Encode(std::string(NameOf(purpose)), sandbox, api_token));
  return MaskTokenId(signing_key, sandbox, Abbreviate(api_token)) +
         signature.substr(0, kSignatureDigits);
}

bool HasFormOfSandboxToken(std::string_view text) {
  return IsHex(text, kTokenIdDigits + kSignatureDigits);
}

Digest VerifySandboxToken(SandboxService& service, SandboxTokenPurpose purpose,
                          const SandboxId& sandbox, std::string_view token) {
  if (HasFormOfSandboxToken(token)) {
    const std::string key = service.SigningKeyOf(sandbox);
    const std::optional<Digest> api_token = service.FindToken(MaskTokenId(key, sandbox, token));
    // Digests are compared, so that the time of the comparison reveals nothing.
    if (api_token &&
        DigestOf(IssueSandboxToken(key, purpose, sandbox, *api_token)) == DigestOf(token)) {
      return *api_token;
    }
  }
  throw Error(
      Code::kDenied,
      fmt::format("the token for this sandbox's {} is missing, wrong or revoked", NameOf(purpose)));
}

}  // namespace dsec::cluster
