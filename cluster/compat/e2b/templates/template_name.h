// Which image a template's name stands for. Creating a sandbox and building on a template both use
// it.

#pragma once

#include <string>

#include "base/error.h"

namespace dsec::cluster::e2b {

// A build without a tag gets this one.
inline constexpr const char* kDefaultTemplateTag = "default";

// Returns what `use` returns for the image's name. A template without a tag means its default tag.
// If it has none, as an image of `dsec build` has not, it means the latest version.
template <class Use>
auto UseTemplate(const std::string& name, const Use& use) {
  try {
    if (name.find(':') == std::string::npos) return use(name + ":" + kDefaultTemplateTag);
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;
  }
  return use(name);
}

}  // namespace dsec::cluster::e2b
