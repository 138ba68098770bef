#pragma once

#include <functional>
#include <string>

namespace dsec {

// Passes a line of news on to the user, since only cli/ prints.
using Notify = std::function<void(const std::string&)>;

}  // namespace dsec
