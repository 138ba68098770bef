#include "envspec/oci/registry_uploads.h"

#include "base/os/fd.h"
#include "base/text.h"

namespace dsec::envspec {

void UploadBlob(RegistrySession& registry, const Digest& blob, const FilePart& content) {
  if (registry.Send({.method = "HEAD", .url = "blobs/" + blob.text}).ok()) return;
  const WebTransferResult started =
      registry.Require({.method = "POST", .url = "blobs/uploads/", .body = FilePart()});
  const std::string place = started.Header("location");
  registry.Require({.method = "PUT",
                    .url = place + (Contains(place, "?") ? "&" : "?") + "digest=" + blob.text,
                    .headers = {"Content-Type: application/octet-stream"},
                    .body = content,
                    .longest_stall = 5min});  // The registry copies the blob before it answers.
}

void UploadManifest(RegistrySession& registry, const std::string& tag,
                    const OciManifest& manifest) {
  const Fd text = SealedFile("manifest", manifest.Text());
  registry.Require({.method = "PUT",
                    .url = "manifests/" + tag,
                    .headers = {"Content-Type: " + manifest.media_type},
                    .body = FilePart::WholeOf(text.get())});
}

}  // namespace dsec::envspec
