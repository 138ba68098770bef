#pragma once

#include "base/sqlite.h"
#include "sdk/home.h"

namespace dsec {

// Opens the job database of `home`, creating or migrating it as needed.
Database OpenJobDatabase(const Home& home);

}  // namespace dsec
