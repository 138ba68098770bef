// Turns what users call an environment, a spec's path or an image's name, into an image.

#pragma once

#include <string>
#include <variant>

#include "envspec/builder.h"

namespace dsec {

class Environments {
 public:
  // An image that is there, or a spec that is known to be valid.
  using Found = std::variant<Digest, Spec>;

  Environments(const Home& home, const Client& client, Builder::Progress progress)
      : store_(home.store()), progress_(std::move(progress)), builder_(store_, client, progress_) {}

  // A path ends in ".toml" or has a '/', and is relative to `folder`.
  [[nodiscard]] Found Find(const std::string& environment, const Path& folder) const;
  Digest Provide(const Found& found);
  // Passes its warnings on as progress.
  BuiltImage Build(const Spec& spec);
  // A layer for use on top of `image`, which is no part of it.
  Digest BuildApart(const Section& section, const Digest& image);

  Store& store() { return store_; }

 private:
  Store store_;
  Builder::Progress progress_;
  Builder builder_;
};

}  // namespace dsec
