// The algebra of layers: what overlayfs would show, worked out from trees alone.

#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/glob.h"
#include "envspec/store/tree.h"
#include "sdk/state.h"

namespace dsec {

// Layers, lowest first, seen as one filesystem.
class Stack {
 public:
  void Push(std::shared_ptr<const Tree> layer) { layers_.push_back(std::move(layer)); }

  // Null if nothing is visible at `path`.
  [[nodiscard]] const Entry* Find(std::string_view path) const;
  // The visible paths at any depth beneath `path`.
  [[nodiscard]] std::set<std::string> Descendants(std::string_view path) const;
  // `path` with the links in it followed, as far as it exists. Those are added to `followed`.
  [[nodiscard]] std::string Resolve(const std::string& path,
                                    std::vector<std::string>* followed = nullptr) const;
  [[nodiscard]] bool HasFolder(const std::string& resolved) const;

 private:
  std::vector<std::shared_ptr<const Tree>> layers_;
};

// Makes `lower` alone do what it did with `upper` on top of it.
void Squash(Tree& lower, const Tree& upper);

// The layer which, on top of `before`, does what `after` does. Both are scans of one upper folder.
Tree Delta(const Tree& before, const Tree& after);

// The plainest layer that does to `beneath` what `layer` does. It has no opaque folder, no whiteout
// that hides nothing (overlayfs would list those) and no folder that changes nothing.
Tree Simplify(Tree layer, const Stack& beneath);

// A simplified `layer` that affects only what `keep` matches and `exclude` does not. Deleting or
// replacing a folder then spares what lies in it and is not chosen.
Tree Select(Tree layer, const Stack& beneath, const Globs& keep, const Globs& exclude);

// What a simplified `layer` adds, modifies and deletes.
std::vector<Change> ListChanges(const Tree& layer, const Stack& beneath);

}  // namespace dsec
