// Parses references to OCI images, and redirects them by the [mirrors] table of config.toml. The
// spec parser and ImageBuilder use it.

#pragma once

#include <optional>
#include <string>

#include "base/codec/toml.h"

namespace dsec::envspec {

struct OciImageSource {
  enum class Kind : uint8_t { kRegistry, kFile, kSpec };

  Kind kind = Kind::kRegistry;
  // "docker.io/library/python:3.11"; "oci:/an/absolute/path"; or a spec's path.
  std::string location;

  // Paths are relative to `folder`. Throws kInvalid.
  static OciImageSource Parse(const std::string& text, const Path& folder);

  // Rewrites the reference with the longest key of `mirrors` that is a prefix of it.
  [[nodiscard]] OciImageSource ApplyMirrors(const std::optional<Toml>& mirrors) const;
  // For a registry's image: "docker.io/library/python", with neither tag nor digest.
  [[nodiscard]] std::string WithoutVersion() const;
};

// Whether `reference` names an image in a file or folder of the host, as "oci:FOLDER" does.
bool IsOciFileReference(std::string_view reference);

// The parts of such a reference, which is FORMAT:PATH or FORMAT:PATH:TAG.
struct OciFileLocation {
  std::string format;  // "oci", "oci-archive" or "docker-archive".
  Path path;
  std::string tag;

  static OciFileLocation Parse(std::string_view reference);
};

}  // namespace dsec::envspec
