// Turns what users call an environment, a spec's path or an image's name, into an image.

#pragma once

#include <string>
#include <variant>

#include "envspec/builder.h"

namespace dsec {

// Whatever it builds or finds stays in the store at least for as long as it lives.
class Environments {
 public:
  // An image that is there, or a spec that is known to be valid.
  using Found = std::variant<Digest, Spec>;

  Environments(const Home& home, const Client& client, Notify notify)
      : workshop_(home, client, std::move(notify)) {}

  // A path ends in ".toml" or has a '/', and is relative to `folder`. `overrides` are a spec's
  // keys.
  Found Find(const std::string& environment, const Path& folder,
             const std::vector<std::string>& overrides = {});
  Digest Provide(const Found& found);
  // Its warnings go to `notify`.
  BuiltImage Build(const Spec& spec, Pinning pinning = Pinning::kFollow);
  // A layer for use on top of `image`, which is no part of it.
  Digest BuildApart(const Section& section, const Digest& image);

  void Tell(const std::string& news) const { workshop_.Tell(news); }
  Store& store() { return workshop_.store(); }

 private:
  Workshop workshop_;
};

}  // namespace dsec
