#include "envspec/spec/oci_image_source.h"

#include <fmt/format.h>

#include "base/text.h"

namespace dsec::envspec {
namespace {

// Adds the registry and namespace that Docker implies: "python" is "docker.io/library/python".
std::string FullName(std::string name) {
  const std::string first = name.substr(0, name.find('/'));
  const bool has_registry =
      first != name && (first.find_first_of(".:") != std::string::npos || first == "localhost");
  if (name.starts_with("index.docker.io/")) name.erase(0, std::string_view("index.").size());
  if (!has_registry) name.insert(0, "docker.io/");
  if (name.starts_with("docker.io/") && Split(name, '/').size() == 2) {
    name.insert(name.find('/'), "/library");
  }
  return name;
}

bool StartsWithPart(std::string_view reference, std::string_view start) {
  return reference.starts_with(start) &&
         (reference.size() == start.size() || Contains("/:@", reference.substr(start.size(), 1)));
}

}  // namespace

bool IsOciFileReference(std::string_view reference) {
  return reference.starts_with("oci:") || reference.starts_with("oci-archive:") ||
         reference.starts_with("docker-archive:");
}

OciFileLocation OciFileLocation::Parse(std::string_view reference) {
  const size_t path = reference.find(':') + 1;
  // A folder's name may have a colon too, so the tag starts after the longest part that exists.
  size_t end = reference.find(':', path);
  for (size_t next = end; next != std::string_view::npos;) {
    next = reference.find(':', next + 1);
    if (std::error_code absent; exists(Path(reference.substr(path, next - path)), absent))
      end = next;
  }
  return {.format = std::string(reference.substr(0, path - 1)),
          .path = reference.substr(path, end - path),
          .tag = end == std::string_view::npos ? "" : std::string(reference.substr(end + 1))};
}

std::string OciImageSource::WithoutVersion() const {
  return location.substr(0, location.find_first_of(":@", location.rfind('/')));
}

OciImageSource OciImageSource::Parse(const std::string& text, const Path& folder) {
  if (IsOciFileReference(text)) {
    const size_t path = text.find(':') + 1;
    return {Kind::kFile, text.substr(0, path) + (folder / text.substr(path)).native()};
  }
  const std::string name =
      text.starts_with("docker://") ? text.substr(std::string_view("docker://").size()) : text;
  constexpr const char* kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:/@";
  if (name.empty() || name.find_first_not_of(kAllowed) != std::string::npos ||
      Contains(name, "//") || Contains("._-:/@", name.substr(0, 1))) {
    throw Error(Code::kInvalid, fmt::format("'{:.200}' is not a valid image reference", text),
                "write python:3.12, ghcr.io/org/name:tag, oci:FOLDER or docker-archive:FILE");
  }
  const std::string full = FullName(name);
  return {Kind::kRegistry, Contains(Split(full, '/').back(), ":") ? full : full + ":latest"};
}

OciImageSource OciImageSource::ApplyMirrors(const std::optional<Toml>& mirrors) const {
  if (!mirrors || kind != Kind::kRegistry) return *this;
  std::optional<Toml> mirror;
  size_t matched = 0;
  for (const auto& [key, value] : mirrors->Members()) {
    // The key is tried both as a registry's name and as a short image name.
    for (const std::string& start : {key, FullName(key)}) {
      if (start.size() <= matched || !StartsWithPart(location, start)) continue;
      matched = start.size();
      mirror = value;
    }
  }
  if (!mirror) return *this;
  const std::string target = mirror->String();
  if (target.ends_with(".toml")) return {Kind::kSpec, mirror->HostPath()};
  const std::string rest = location.substr(matched);
  // A target that is a file or has its own tag replaces every version of the image.
  const bool is_whole = IsOciFileReference(target) ||
                        (!rest.starts_with('/') && Contains(Split(target, '/').back(), ":"));
  return Within(mirror->Where(),
                [&] { return Parse(is_whole ? target : target + rest, mirror->Folder()); });
}

}  // namespace dsec::envspec
