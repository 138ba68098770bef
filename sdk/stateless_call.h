// A sandbox's whole life in one request: files and a command go in, a result and files come out.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/fields.h"
#include "sdk/command.h"
#include "sdk/node_info.h"
#include "sdk/runtime.h"

namespace dsec {

// Path, from the working directory, to content.
using FileContents = std::map<std::string, std::string>;

// Of all the files that one call fetches.
inline constexpr Bytes kLargestFetch = MiB(32);

struct CallRequest {
  std::string image;  // "name", "name:version" or a digest.
  Runtime runtime;    // The backend is FnCall, unless this or the image names another.
  FileContents files;
  Command command;                 // Without a timeout, it has the runtime's idle timeout as one.
  std::vector<std::string> fetch;  // Paths to read once the command has ended, however it did.

  static void Fields(auto& self, auto&& field) {
    field("image", self.image);
    field("runtime", self.runtime);
    field("files", Binary{self.files});
    field("command", self.command);
    field("fetch", self.fetch);
  }
};

struct CallResult {
  ExecResult result;
  FileContents files;                  // A path at which there is no file to read is left out.
  std::vector<std::string> too_large;  // Files that no longer fitted in kLargestFetch.
  std::vector<Capability> warnings;    // Limits and guards that the host cannot fully enforce.

  static void Fields(auto& self, auto&& field) {
    field("result", self.result);
    field("files", Binary{self.files});
    field("too_large", self.too_large);
    field("warnings", self.warnings);
  }
};

}  // namespace dsec
