#pragma once

#include <functional>

#include "envspec/spec.h"
#include "envspec/workshop.h"

namespace dsec::dockerfile {

// Builds the last stage, or the target, and those that it needs. Each RUN is a sandbox of ours, and
// each instruction that changes files a layer. `import` gives the image that a FROM names.
BuiltImage Build(Workshop& workshop, const DockerfileSource& source,
                 const std::function<BuiltImage(const std::string&)>& import);

}  // namespace dsec::dockerfile
