#pragma once

#include <string>
#include <vector>

#include "base/file.h"

namespace dsec {

// Writes an OCI layout with one image, of these tar files. `config` is the JSON of its Env, User
// and so on.
void WriteOciLayout(const Path& folder, const std::vector<Path>& tars,
                    const std::string& config = "{}");

// A small root filesystem from the fixture image, which is made once for all tests.
Path FixtureTar();

}  // namespace dsec
