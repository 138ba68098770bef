// Writes blobs and manifests to a registry. The export of images and the store in a registry use
// it. Calls block, and a failure throws what RegistryError gives.

#pragma once

#include "envspec/oci/oci_records.h"
#include "envspec/oci/registry_session.h"

namespace dsec::envspec {

// Does nothing if the registry has the blob already.
void UploadBlob(RegistrySession& registry, const Digest& blob, const FilePart& content);

void UploadManifest(RegistrySession& registry, const std::string& tag, const OciManifest& manifest);

}  // namespace dsec::envspec
