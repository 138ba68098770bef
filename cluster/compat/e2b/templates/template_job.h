// What E2B's SDK sends to build a template, and what passes between the server and the process that
// builds it. TemplateBuildTable writes a TemplateJob, and template_builder.cc carries it out.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sdk/api/runtime.h"

namespace dsec::cluster::e2b {

struct TemplateStep {
  std::string type;  // RUN, COPY, ENV, WORKDIR or USER.
  std::vector<std::string> args;
  std::string files_hash;  // For COPY: names the uploaded archive.
  bool force = false;      // Do not use the cache from this step on.

  static void Fields(auto& self, auto&& field) {
    field("type", self.type);
    field("args", self.args);
    field("filesHash", self.files_hash);
    field("force", self.force);
  }
};

struct RegistryLogin {
  std::string type;
  std::string username;
  std::string password;

  static void Fields(auto& self, auto&& field) {
    field("type", self.type);
    field("username", self.username);
    field("password", self.password);
  }
};

struct TemplateDefinition {
  std::string from_image;
  std::string from_template;
  std::optional<RegistryLogin> login;
  bool force = false;
  std::vector<TemplateStep> steps;
  std::string start_command;
  std::string ready_command;

  static void Fields(auto& self, auto&& field) {
    field("fromImage", self.from_image);
    field("fromTemplate", self.from_template);
    field("fromImageRegistry", self.login);
    field("force", self.force);
    field("steps", self.steps);
    field("startCmd", self.start_command);
    field("readyCmd", self.ready_command);
  }
};

struct TemplateJob {
  std::string build_id;
  std::string name;
  std::vector<std::string> tags;  // Each becomes a version of the image, and so does `build_id`.
  Runtime runtime;                // The template's cores and memory.
  std::string uploads;            // The folder of the archives that COPY steps name.
  TemplateDefinition definition;

  static void Fields(auto& self, auto&& field) {
    field("build_id", self.build_id);
    field("name", self.name);
    field("tags", self.tags);
    field("runtime", self.runtime);
    field("uploads", self.uploads);
    field("definition", self.definition);
  }
};

// One line of JSON that the building process prints.
struct TemplateProgress {
  std::string message;
  bool is_error = false;
  std::string step;  // As E2B names it: "base", a step's number from 1, or "finalize".

  static void Fields(auto& self, auto&& field) {
    field("message", self.message);
    field("is_error", self.is_error);
    field("step", self.step);
  }
};

}  // namespace dsec::cluster::e2b
