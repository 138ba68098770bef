// HTTP requests that a program in a sandbox makes of the sandbox's owner, who answers them through
// the node. So a program can use a model without the network and without the key.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/fields.h"
#include "base/units.h"

namespace dsec {

// On the sandbox's own loopback address.
inline constexpr uint16_t kRelayPort = 31415;

struct RelayedCall {
  int64_t call = 0;  // From 1.
  std::string method;
  std::string target;
  std::string body;

  static void Fields(auto& self, auto&& field) {
    field("call", self.call);
    field("method", self.method);
    field("target", self.target);
    field("body", Binary{self.body});
  }
};

// Asks for the first unfinished call with a number above `after`.
struct NextCallRequest {
  int64_t after = 0;
  Duration wait = 20s;

  static void Fields(auto& self, auto&& field) {
    field("after", self.after);
    field("wait", self.wait);
  }
};

struct NextCall {
  std::optional<RelayedCall> call;

  static void Fields(auto& self, auto&& field) { field("call", self.call); }
};

// A piece of a call's answer. The first has the status; a second status breaks the answer off.
struct CallAnswer {
  int64_t call = 0;
  std::optional<int> status;
  std::string content_type = "application/json";
  std::string data;
  bool last = true;

  static void Fields(auto& self, auto&& field) {
    field("call", self.call);
    field("status", self.status);
    field("content_type", self.content_type);
    field("data", Binary{self.data});
    field("last", self.last);
  }
};

}  // namespace dsec
