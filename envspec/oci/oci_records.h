// The documents of the OCI image format, as far as dsec reads or writes them. Docker's own
// manifests have the same members under other media types.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/codec/digest.h"

namespace dsec::envspec {

inline constexpr const char* kOciManifestType = "application/vnd.oci.image.manifest.v1+json";
inline constexpr const char* kOciIndexType = "application/vnd.oci.image.index.v1+json";
// The annotation that gives an image's tag in the index of a layout.
inline constexpr const char* kOciTagAnnotation = "org.opencontainers.image.ref.name";

struct OciPlatform {
  std::string os;
  std::string architecture;
  std::string variant;

  static void Fields(auto& self, auto&& field) {
    field("os", self.os);
    field("architecture", self.architecture);
    field("variant", self.variant);
  }
};

// A reference to a blob or a manifest.
struct OciDescriptor {
  std::string media_type;
  Digest digest;
  uint64_t size = 0;
  std::optional<OciPlatform> platform;
  std::map<std::string, std::string> annotations;

  static void Fields(auto& self, auto&& field) {
    field("mediaType", self.media_type);
    field("digest", self.digest);
    field("size", self.size);
    field("platform", self.platform);
    field("annotations", self.annotations);
  }
};

// An image's manifest, which has `config` and `layers`, or an index, which has `manifests`.
struct OciManifest {
  int schema_version = 2;
  std::string media_type;
  std::optional<OciDescriptor> config;
  std::optional<std::vector<OciDescriptor>> layers;
  std::optional<std::vector<OciDescriptor>> manifests;
  std::map<std::string, std::string> annotations;

  static void Fields(auto& self, auto&& field) {
    field("schemaVersion", self.schema_version);
    field("mediaType", self.media_type);
    field("config", self.config);
    field("layers", self.layers);
    field("manifests", self.manifests);
    field("annotations", self.annotations);
  }

  // The manifest as JSON. It has no nulls, which the format does not allow.
  [[nodiscard]] std::string Text() const;
};

// Throws kInvalid unless `actual`, the digest of some content, is the one that was asked for.
void RequireOciDigest(const Digest& expected, const Digest& actual);

}  // namespace dsec::envspec
