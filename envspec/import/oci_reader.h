// Reads the manifests and blobs of an OCI image from where it is kept: a registry, a layout in a
// folder or an archive, or the output of `docker save`. The OCI importer uses it.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "envspec/oci/oci_records.h"
#include "envspec/spec/oci_image_source.h"
#include "envspec/step/build_session.h"

namespace dsec::envspec {

// Every call lets other fibers run. Content that is asked for by digest is checked against it.
class OciReader {
 public:
  virtual ~OciReader() = default;

  // The text of the manifest, or of the list of platforms, that the source names.
  virtual std::string ReadNamedManifest() = 0;
  virtual std::string ReadManifest(const Digest& manifest) = 0;
  // Leaves each blob in `folder`, with its digest's hexadecimal digits as its name.
  virtual void SaveBlobs(const std::vector<OciDescriptor>& blobs, const Path& folder) = 0;
};

// While the registry answers that its rate limit is reached, the reader waits, for up to
// `build.registry_wait`.
std::unique_ptr<OciReader> OpenOciRegistry(const BuildSession& session,
                                           const OciImageSource& source);

// For a source that starts with "oci:", "oci-archive:" or "docker-archive:".
std::unique_ptr<OciReader> OpenOciFile(const OciImageSource& source, const Path& scratch);

}  // namespace dsec::envspec
