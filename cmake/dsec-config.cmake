# Read by find_package(dsec). Link dsec::sdk, and include "sdk/client.h".

include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(Boost 1.81 CONFIG COMPONENTS context json url)
find_dependency(CURL)
find_dependency(fmt)
find_dependency(nlohmann_json)
find_dependency(OpenSSL)
find_dependency(spdlog)
find_dependency(SQLite3)
find_dependency(tomlplusplus)

include(${CMAKE_CURRENT_LIST_DIR}/dsec-targets.cmake)
