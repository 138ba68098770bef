// Searches images and files for solutions and hidden tests that an agent could read. LeakCheck uses
// it for `dsec check`.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "envspec/store/image_store.h"
#include "runner/check/line_hash_index.h"

namespace dsec::runner {

// Text that the agent must not see, such as a task's solution or a hidden test.
struct HiddenTaskText {
  std::string what;  // "the solution"
  std::string text;
  // Text that the agent is meant to have, such as the prompt and the file with the bug. Its lines
  // are no secret.
  std::string known;
  // If the text belongs to a file of which the agent legitimately has a version, that file's path.
  std::string path;
};

// Searches `files`, a map from path to content. Returns a description of the first leak.
std::optional<std::string> FindLeakInFiles(const std::map<std::string, std::string>& files,
                                           const std::vector<HiddenTaskText>& secrets);

// Keeps an index of the layers that it has read. Its methods block the calling thread.
class ImageLeakFinder {
 public:
  explicit ImageLeakFinder(envspec::ImageStore& store) : store_(store) {}

  // Searches every layer of `image` for the secrets and for commits beyond a repository's HEAD,
  // even in files that a later layer hides.
  std::optional<std::string> FindLeak(const Digest& image,
                                      const std::vector<HiddenTaskText>& secrets);
  // Returns the text of a file in the highest layer that has it, or an empty string.
  std::string TextOf(const Digest& image, const std::string& path);

 private:
  struct IndexedLayer {
    envspec::FileTree files;
    LineHashIndex lines;
  };

  const IndexedLayer& Indexed(const Digest& layer);
  void ForgetLayersIfLarge(const std::vector<Digest>& needed);

  envspec::ImageStore& store_;
  std::map<Digest, IndexedLayer> layers_;
  std::map<Digest, std::optional<std::string>> future_history_;  // By image.
};

}  // namespace dsec::runner
