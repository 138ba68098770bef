#include "envspec/store/store.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include "base/json.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr int kStoreFormat = 1;
constexpr const char* kLatest = "latest";

std::optional<Digest> ReadDigest(const Path& file) {
  const std::optional<std::string> text = ReadFileIfPresent(file);
  if (!text) return std::nullopt;
  return Digest{std::string(Trim(*text))};
}

}  // namespace

ImageName ImageName::Parse(std::string_view text) {
  const size_t colon = text.find(':');
  ImageName parsed{.name = std::string(text.substr(0, colon))};
  Validate(parsed.name);
  if (colon != std::string_view::npos) Validate(parsed.version = text.substr(colon + 1));
  return parsed;
}

void ImageName::Validate(std::string_view part) {
  const auto is_banned = [](unsigned char c) {
    return c == '/' || c == ':' || std::iscntrl(c) != 0;
  };
  if (part.empty() || part.size() > 200 || part[0] == '.' || part == "sha256" ||
      std::ranges::any_of(part, is_banned)) {
    throw Error(Code::kInvalid, fmt::format("'{:.200}' cannot name an image or a version", part),
                "use up to 200 bytes, with no '/' or ':', and no '.' at the start");
  }
}

Store::Store(const Path& root) : root_(absolute(root)), layers_(root_) {
  const std::optional<std::string> format = ReadFileIfPresent(root_ / "format");
  if (format && ParseNumber<int>(*format) != kStoreFormat) {
    throw Error(Code::kInvalid,
                fmt::format("the store '{}' has format version {}, and this dsec reads version {}",
                            root_.native(), Trim(*format), kStoreFormat),
                "upgrade dsec");
  }
  MakeFolders(root_ / "layers");
  if (!format) Replace(root_ / "format", fmt::format("{}\n", kStoreFormat));
  ScratchFolder::Abandoned(root_ / "tmp");
}

void Store::Replace(const Path& file, std::string_view content) {
  if (ReadFileIfPresent(file) == content) return;
  const ScratchFolder scratch = layers_.Scratch();
  const Path draft = scratch.path() / "draft";
  WriteFile(draft, content);
  Check(fsync(Open(draft, O_RDONLY).get()), "sync", file.native());
  MakeFolders(file.parent_path());
  rename(draft, file);
}

Digest Store::PutImage(const Image& image) {
  const std::string text = ToJson(image);
  Digest digest = DigestOf(text);
  Replace(root_ / "images" / HexOf(digest), text);
  return digest;
}

Image Store::GetImage(const Digest& digest) const {
  const std::optional<std::string> text = ReadFileIfPresent(root_ / "images" / HexOf(digest));
  if (!text) throw Error(Code::kNotFound, "the store has no image " + digest.text);
  if (DigestOf(*text) != digest) {
    throw Error(Code::kInternal, "the image " + digest.text + " is damaged");
  }
  return FromJson<Image>(*text);
}

void Store::Name(const ImageName& name, const Digest& image) {
  const Path folder = root_ / "names" / name.name;
  if (!name.version.empty()) Replace(folder / name.version, image.text + "\n");
  Replace(folder / kLatest, image.text + "\n");
}

Digest Store::Resolve(const std::string& reference) const {
  if (reference.starts_with("sha256:")) return {reference};
  const auto [name, version] = ImageName::Parse(reference);
  if (auto digest = ReadDigest(root_ / "names" / name / (version.empty() ? kLatest : version))) {
    return *digest;
  }
  std::vector<std::string> known;
  for (const NamedImage& image : ListNames()) known.push_back(image.name.Text());
  throw Error(Code::kNotFound, fmt::format("there is no image '{}'", reference),
              known.empty()
                  ? "build one with: dsec build SPEC"
                  : Suggest(reference, std::vector<std::string_view>(known.begin(), known.end())));
}

std::vector<NamedImage> Store::ListNames() const {
  std::vector<NamedImage> images;
  for (const std::string& name : ListFolder(root_ / "names")) {
    const Path folder = root_ / "names" / name;
    std::vector<std::string> versions = ListFolder(folder);
    if (std::erase(versions, kLatest) > 0) versions.emplace_back(kLatest);
    const auto first = static_cast<ptrdiff_t>(images.size());
    for (const std::string& version : versions) {
      const Digest digest = ReadDigest(folder / version).value_or(Digest());
      // "latest" has a line only if no version is the same image.
      if (version == kLatest && std::ranges::count(images.begin() + first, images.end(), digest,
                                                   &NamedImage::digest) > 0) {
        continue;
      }
      images.push_back(
          {.name = {name, version == kLatest ? "" : version},
           .digest = digest,
           .named = static_cast<double>(Stat(Open(folder / version, O_PATH).get()).st_mtime)});
    }
  }
  return images;
}

std::optional<Digest> Store::CachedLayer(const Digest& key) const {
  std::optional<Digest> layer = ReadDigest(root_ / "cache" / HexOf(key));
  return layer && layers_.Has(*layer) ? layer : std::nullopt;
}

void Store::CacheLayer(const Digest& key, const Digest& layer) {
  Replace(root_ / "cache" / HexOf(key), layer.text + "\n");
}

Lock Store::LockKey(const Digest& key) const {
  return Lock::Await(root_ / "cache.lock", SlotOf(key));
}

}  // namespace dsec
