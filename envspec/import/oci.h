// Imports OCI images for ImageBuilder. Each OCI layer becomes one dsec layer.

#pragma once

#include "envspec/spec/oci_image_source.h"
#include "envspec/step/build_session.h"

namespace dsec::envspec {

struct PulledImage {
  BuiltImage built;
  std::string manifest;  // The digest of the manifest for this machine's architecture.
};

// Imports an OCI layout or a Docker archive.
BuiltImage ImportOciFile(BuildSession& session, const OciImageSource& source);

// Fetches what the tag refers to now. A session asks the registry once for each tag, with one
// request for a manifest, or two if the first gives a list of platforms.
PulledImage PullOciImageByTag(BuildSession& session, const OciImageSource& source);

// Imports an image from a file or a registry. For a tag, it keeps to what the tag referred to the
// first time, for as long as the store has that image.
BuiltImage ImportOciImageOnce(BuildSession& session, const OciImageSource& source);

// `manifest` is the digest of a manifest, or of a list of platforms. An image that was pulled
// before needs no network.
BuiltImage PullOciImageByDigest(BuildSession& session, const OciImageSource& source,
                                const std::string& manifest);

}  // namespace dsec::envspec
