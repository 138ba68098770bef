// Parses the flags and sources of a Dockerfile's COPY or ADD instruction, for the build and for the
// check without one.

#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "envspec/spec/dockerfile_chmod.h"
#include "envspec/spec/dockerfile_parser.h"
#include "envspec/spec/dockerfile_words.h"

namespace dsec::envspec::dockerfile {

// A path or a glob in the build context, or in the stage or image of --from.
struct CopySourcePattern {
  std::string pattern;
};

struct RemoteFile {
  std::string url;
  std::string checksum;  // "sha256:...", or empty.
};

struct RemoteRepository {
  std::string url;  // http or https.
  std::string revision = "HEAD";
  std::string folder;    // The part of the repository to add.
  std::string checksum;  // The start of the expected commit id.
  bool keeps_git_folder = false;
  bool wants_submodules = true;
};

using CopyInput = std::variant<CopySourcePattern, Heredoc, RemoteFile, RemoteRepository>;

struct DockerfileCopyOptions {
  std::vector<CopyInput> inputs;
  std::string dest;   // Absolute, and ending in a slash if it was written as a folder.
  std::string owner;  // "user" or "user:group". Empty to keep the source's owners.
  std::optional<ChmodExpression> mode;
  std::vector<std::string> exclude;
  bool is_linked = false;  // --link: the files are placed as if the image were empty.
  bool keeps_parents = false;
  bool unpacks_local_archives = false;
  bool unpacks_remote_archives = false;
};

// Throws kInvalid. A source that needs a variable whose value is unknown is left out.
DockerfileCopyOptions ParseCopyOptions(const DockerfileInstruction& instruction, char escape,
                                       const std::string& workdir, const WordExpander& expand);

}  // namespace dsec::envspec::dockerfile
