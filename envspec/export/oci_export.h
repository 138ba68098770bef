// Writes a dsec image as an OCI image, for `dsec images export`, so that Docker, Podman and
// Kubernetes can run it.

#pragma once

#include "envspec/spec/oci_image_source.h"
#include "envspec/store/image_store.h"

namespace dsec::envspec {

// `target` is a layout's folder, an archive or a registry's image. In a folder, other tags stay.
// The same image always gives the same bytes. Returns the digest of the manifest. Blocks.
Digest ExportOciImage(const Home& home, ImageStore& store, const Digest& image,
                      const OciImageSource& target);

}  // namespace dsec::envspec
