// The OciReaders for files on this machine: an OCI layout, and the output of `docker save`.

#include <fcntl.h>

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/codec/json.h"
#include "base/fiber/fiber.h"
#include "envspec/import/oci_reader.h"
#include "envspec/layer/tar.h"

namespace dsec::envspec {
namespace {

constexpr Bytes kLargestOciDocument = MiB(16);

// The files of an image, which are in a folder or in a tar archive.
class ImageFiles {
 public:
  ImageFiles(Path location, Path scratch)
      : location_(std::move(location)), scratch_(std::move(scratch)) {}

  // Makes each named file appear at the path that it is mapped to.
  void Provide(const std::map<std::string, Path>& files) const {
    Offload([&] {
      if (!is_directory(location_)) {
        ExtractTarMembers(location_, files);
        return;
      }
      for (const auto& [name, path] : files) {
        OpenInput(location_ / name);  // For the message if it is missing.
        create_symlink(absolute(location_ / name), path);
      }
    });
  }

  [[nodiscard]] std::string Read(const std::string& name) const {
    const Path copy = scratch_ / RandomHex(16);
    Provide({{name, copy}});
    return ReadFile(copy, kLargestOciDocument);
  }

  // `name_of` gives the name of a blob's file.
  void SaveBlobs(const std::vector<OciDescriptor>& blobs, const Path& folder,
                 const std::function<std::string(const Digest&)>& name_of) const {
    std::map<std::string, Path> files;
    for (const OciDescriptor& blob : blobs)
      files[name_of(blob.digest)] = folder / HexOf(blob.digest);
    if (!files.empty()) Provide(files);
    for (const OciDescriptor& blob : blobs) {
      RequireOciDigest(blob.digest, Offload([&] {
                         return DigestOfFile(OpenInput(folder / HexOf(blob.digest)).get());
                       }));
    }
  }

 private:
  Path location_;
  Path scratch_;
};

// Returns the position of the only image if `tag` is empty, and otherwise of the one with that tag.
size_t ChooseImageByTag(const std::vector<std::vector<std::string>>& tags_of_images,
                        const std::string& tag) {
  if (tag.empty() && tags_of_images.size() == 1) return 0;
  std::vector<std::string> known;
  for (size_t i = 0; i < tags_of_images.size(); ++i) {
    if (std::ranges::count(tags_of_images[i], tag) > 0) return i;
    known.insert(known.end(), tags_of_images[i].begin(), tags_of_images[i].end());
  }
  throw Error(Code::kInvalid,
              tag.empty() ? fmt::format("it has {} images", tags_of_images.size())
                          : fmt::format("it has no image with the tag '{}'", tag),
              known.empty() ? ""
                            : fmt::format("end the reference with a colon and a tag: {:.500}",
                                          fmt::to_string(fmt::join(known, ", "))));
}

class OciLayoutReader final : public OciReader {
 public:
  OciLayoutReader(ImageFiles files, std::string tag)
      : files_(std::move(files)), tag_(std::move(tag)) {}

  std::string ReadNamedManifest() override {
    const auto images = FromJson<OciManifest>(files_.Read("index.json"))
                            .manifests.value_or(std::vector<OciDescriptor>());
    std::vector<std::vector<std::string>> tags(images.size());
    for (size_t i = 0; i < images.size(); ++i) {
      const auto tag = images[i].annotations.find(kOciTagAnnotation);
      if (tag != images[i].annotations.end()) tags[i] = {tag->second};
    }
    return ReadManifest(images[ChooseImageByTag(tags, tag_)].digest);
  }

  std::string ReadManifest(const Digest& manifest) override {
    std::string text = files_.Read(NameOfBlob(manifest));
    RequireOciDigest(manifest, DigestOf(text));
    return text;
  }

  void SaveBlobs(const std::vector<OciDescriptor>& blobs, const Path& folder) override {
    files_.SaveBlobs(blobs, folder, NameOfBlob);
  }

 private:
  static std::string NameOfBlob(const Digest& blob) { return "blobs/sha256/" + HexOf(blob); }

  ImageFiles files_;
  std::string tag_;
};

// An entry of the archive's manifest.json.
struct SavedDockerImage {
  std::string config;
  std::vector<std::string> tags;
  std::vector<std::string> layers;

  static void Fields(auto& self, auto&& field) {
    field("Config", self.config);
    field("RepoTags", self.tags);
    field("Layers", self.layers);
  }
};

struct UnpackedLayerDigests {
  std::vector<Digest> digests;

  static void Fields(auto& self, auto&& field) { field("diff_ids", self.digests); }
};

struct DockerImageConfig {
  UnpackedLayerDigests layers;

  static void Fields(auto& self, auto&& field) { field("rootfs", self.layers); }
};

// Such an archive lists its files by name, so this reader makes up the OCI manifest.
class DockerArchiveReader final : public OciReader {
 public:
  DockerArchiveReader(ImageFiles files, std::string tag)
      : files_(std::move(files)), tag_(std::move(tag)) {}

  std::string ReadNamedManifest() override {
    const SavedDockerImage image = ChooseImage();
    const std::string config = files_.Read(image.config);
    const std::vector<Digest> unpacked = FromJson<DockerImageConfig>(config).layers.digests;
    if (unpacked.size() != image.layers.size()) {
      throw Error(Code::kInvalid, "its manifest and its configuration list different layers");
    }
    OciManifest manifest{.config = OciDescriptor{.digest = DigestOf(config)}};
    name_of_blob_[DigestOf(config)] = image.config;
    std::vector<OciDescriptor>& layers = manifest.layers.emplace();
    for (size_t i = 0; i < unpacked.size(); ++i) {
      // A layer is either named after its digest, or it is not compressed.
      const std::string name = Path(image.layers[i]).filename();
      const std::string_view stem = Split(name, '.').front();
      layers.push_back({.digest = IsHex(stem, 64) ? DigestFromHex(stem) : unpacked[i]});
      name_of_blob_[layers.back().digest] = image.layers[i];
    }
    return manifest.Text();
  }

  std::string ReadManifest(const Digest& manifest) override {
    throw Error(Code::kNotFound, "it has no manifest " + manifest.text);
  }

  void SaveBlobs(const std::vector<OciDescriptor>& blobs, const Path& folder) override {
    files_.SaveBlobs(blobs, folder, [&](const Digest& blob) { return name_of_blob_.at(blob); });
  }

 private:
  [[nodiscard]] SavedDockerImage ChooseImage() const {
    const auto images = FromJson<std::vector<SavedDockerImage>>(files_.Read("manifest.json"));
    const auto full_name = [](const std::string& name) {
      return name.empty() ? name : OciImageSource::Parse(name, "/").location;
    };
    std::vector<std::vector<std::string>> tags(images.size());
    for (size_t i = 0; i < images.size(); ++i) {
      std::ranges::transform(images[i].tags, std::back_inserter(tags[i]), full_name);
    }
    return images[ChooseImageByTag(tags, full_name(tag_))];
  }

  ImageFiles files_;
  std::string tag_;
  std::map<Digest, std::string> name_of_blob_;
};

}  // namespace

std::unique_ptr<OciReader> OpenOciFile(const OciImageSource& source, const Path& scratch) {
  const OciFileLocation file = OciFileLocation::Parse(source.location);
  ImageFiles files(file.path, scratch);
  if (file.format == "docker-archive") {
    return std::make_unique<DockerArchiveReader>(std::move(files), file.tag);
  }
  return std::make_unique<OciLayoutReader>(std::move(files), file.tag);
}

}  // namespace dsec::envspec
