// OCI images. skopeo fetches them, with the user's own logins; each layer becomes one of ours.

#pragma once

#include "envspec/image_source.h"
#include "envspec/workshop.h"

namespace dsec {

// The digest of the manifest, or list of manifests, that `source` now leads to.
std::string ResolveOciImage(const ImageSource& source);

// `manifest` is such a digest. An image that was imported before needs no network.
BuiltImage ImportOciImage(Workshop& workshop, const ImageSource& source,
                          const std::string& manifest);

}  // namespace dsec
